//! Every message can really travel, at the size that it is charged for.

use edgetwin::{Edgetwin, RunOptions};

use crate::OPTIONS;

/// What makes a built-in scenario quick, while it still sends every kind of message.
fn shrinking(scenario: &str) -> &'static [&'static str] {
    match scenario {
        "million-devices" => &["devices.count=2000", "federation.participants=100"],
        _ => &[],
    }
}

#[test]
fn every_built_in_scenario_has_the_same_digest_with_its_messages_encoded() {
    let edgetwin = Edgetwin::new();
    let mut dishonest = Vec::new();
    for (name, _) in edgetwin.scenarios() {
        let script = edgetwin.load(name, &[&["expect=[]"], shrinking(name)].concat()).unwrap();
        let [plain, encoded] = [false, true].map(|encode_messages| {
            let options = RunOptions { threads: Some(2), encode_messages, ..OPTIONS };
            edgetwin.run(&script.scenario, &options).unwrap().summary
        });
        if encoded.digest != plain.digest {
            let cause = encoded.reason.unwrap_or_else(|| "the digests differ".to_owned());
            dishonest.push(format!("{name}: {cause}"));
        }
    }
    assert!(dishonest.is_empty(), "{}", dishonest.join("\n"));
}
