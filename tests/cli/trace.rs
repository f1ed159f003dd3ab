//! The trace of a run.

use std::collections::{BTreeMap, BTreeSet};

use crate::desk::Desk;

#[test]
fn a_trace_holds_what_its_filters_ask_for_and_changes_nothing() {
    let desk = Desk::new();
    let crash =
        [r#"--set=fault=[{ kind = "crash", target = "ledger.0", at = "300 ms", for = "1 s" }]"#];
    let filters = "--set trace.agents=ledger.0..1 --set trace.from=200ms --set trace.until=1200ms";
    let busy = "run ledger --set ledger.latency=5ms --set ledger.think_time=10ms --set ledger.transactions=50";
    desk.run(0, &format!("{busy} --trace {filters} --out traced"), &crash);
    desk.run(0, &format!("{busy} --out plain"), &crash);
    assert_eq!(
        desk.json("traced/summary.json")["digest"],
        desk.json("plain/summary.json")["digest"]
    );

    let trace = desk.json("traced/trace.json");
    let entries = || trace["traceEvents"].as_array().unwrap().iter();
    let named = |name: &'static str| entries().filter(move |entry| entry["name"] == name);
    let processes: BTreeSet<_> =
        named("process_name").filter_map(|it| it["args"]["name"].as_str()).collect();
    assert_eq!(processes, ["faults and marks", "ledger.0", "ledger.1"].into());
    assert!(
        entries().filter_map(|entry| entry["ts"].as_f64()).all(|at| (2e5..=12e5).contains(&at))
    );
    assert_eq!(named("crash").next().unwrap()["ts"], 3e5);
    assert_eq!(named("crash ledger.0").next().unwrap()["dur"], 9e5);

    let ends = |end: &'static str| -> BTreeMap<_, _> {
        entries().filter(|it| it[end] == true).map(|it| (it["bind_id"].as_u64(), it)).collect()
    };
    let sent = ends("flow_out");
    let received = ends("flow_in");
    assert!(!sent.is_empty() && sent.keys().eq(received.keys()));
    for (sent, received) in sent.values().zip(received.values()) {
        assert!(sent["ts"].as_f64() < received["ts"].as_f64());
        assert_eq!(sent["args"]["message"], received["args"]["message"]);
    }
}
