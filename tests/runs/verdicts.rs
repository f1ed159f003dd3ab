//! Whom a fault hits, when a run ends, and what it says of that.

use std::collections::BTreeSet;

use edgetwin::{Outcome, RunStatus};

use crate::{assert_says, completed, file_as, refusal, try_built_in, try_quickstart, try_run};

const SMALL_ROBOTS: &str = "robots={arena=1, steps=2000, episodes=2}";

/// The devices that each fault hits, among 1,000.
fn victims(faults: &[&str]) -> Vec<BTreeSet<u32>> {
    let faults = faults.iter().map(|keys| format!("[[fault]]\nkind = 'slow'\n{keys}\n"));
    let text = format!("phold.agents = 1000\nstop.time = '2 ms'\n{}", faults.collect::<String>());
    let records = completed(try_run(&text)).faults.into_iter();
    records.map(|record| record.unwrap().targets.iter().map(|id| id.number()).collect()).collect()
}

#[test]
fn two_faults_draw_their_own_victims_unless_they_share_a_draw() {
    let fifth = "target = '20% of process.*'";
    let apart = victims(&[fifth, fifth]);
    // Two independent fifths share 40, with a standard deviation of 5.
    assert!((10..=70).contains(&apart[0].intersection(&apart[1]).count()));

    let shared = format!("{fifth}\ndraw = 0");
    let mixed = victims(&[fifth, &shared, &shared]);
    assert_eq!(mixed[1], mixed[2]);
    assert_ne!(mixed[0], mixed[1]);

    let larger = victims(&[fifth, "target = '50% of process.*'"]);
    assert_eq!(larger[0], apart[0]);
    assert!(larger[1].is_superset(&apart[1]));
}

#[test]
fn a_crash_does_not_silence_an_attack_on_as_many_devices() {
    let outcome = try_run(
        "stop.rounds = 1
        devices.count = 100
        model.layers = []
        fault = [{ kind = 'poison', target = '20% of device.*' }, { kind = 'crash', target = '20% of device.*' }]",
    );
    // Of 20 attackers, 4 are expected to be down, and over 14 less than once in ten million.
    assert!(outcome.unwrap().metric("federation.poisoned") >= 6.0);
}

#[test]
fn energy_and_bytes_stop_a_run_and_begin_a_fault() {
    let endless = "stop={}";
    for (metric, bound) in [
        ("devices.energy_j", 0.03),
        ("federation.energy_j", 0.03),
        ("edges.energy_j", 1e-4),
        ("network.bytes", 3e6),
    ] {
        let when = format!("{metric} >= {bound}");
        let stopped = completed(try_quickstart(&[endless, &format!("stop.when={when}")]));
        // It ends 5 ms later, in which at most a round's worth is added.
        let reached = stopped.metric(metric);
        assert!(reached >= bound && reached < 2.5 * bound, "{metric} is {reached}");

        let fault = format!("fault=[{{kind='crash', target='edge.0', for='1 ms', when='{when}'}}]");
        let faulted = completed(try_quickstart(&["stop.updates=240", &fault]));
        assert_eq!(faulted.faults[0].as_ref().unwrap().from.secs(), stopped.summary.virtual_time_s);
    }
}

#[test]
fn a_condition_that_can_never_hold_is_refused() {
    for (when, setting, cause) in [
        ("federation.accuracy >= 0.9", "federation.evaluate_every=0", "federation.evaluate_every"),
        ("federation.loss < 0.1", "federation.evaluate_every=0", "federation.evaluate_every"),
        ("federation.epsilon >= 1", "seed=1", "federation.privacy"),
        ("federation.accuracy >= 90", "seed=1", "a share from 0 to 1"),
        ("devices.energy_j == 1", "seed=1", "`>=`"),
        ("radio.flat_batteries >= 1", "radio={}", "devices.battery"),
        ("allocation.cost < 1", "allocation.policy=nearest", "when the run has ended"),
        ("d2d.delivery_ratio < 1", "d2d={}", "when the run has ended"),
    ] {
        let fault = format!("fault=[{{kind='crash', target='cloud', when='{when}'}}]");
        for key in [format!("stop.when={when}"), fault] {
            assert_says(&refusal(try_quickstart(&[setting, &key])), &[cause]);
        }
    }
}

#[test]
fn a_run_gives_up_on_a_condition_that_has_stopped_getting_nearer() {
    let small = ["model.layers=[]", "devices.count=2", "data.samples_per_device=10"];
    for when in
        ["federation.accuracy >= 1", "federation.rejected >= 1", "devices.idle_energy_j >= 1"]
    {
        let stop = format!("stop={{when='{when}', patience='3 s'}}");
        let outcome = try_quickstart(&[&small[..], &[&stop]].concat()).unwrap();
        assert_eq!(outcome.summary.status, RunStatus::Stalled);
        assert_says(&outcome.summary.reason.unwrap(), &[when, "no nearer"]);
    }
    let far = "stop={when='federation.rounds >= 300', patience='3 s'}";
    assert!(
        completed(try_quickstart(&[&small[..], &[far]].concat())).summary.virtual_time_s > 12.0
    );
}

#[test]
fn a_fleet_that_a_trace_or_its_movements_bring_back_is_waited_for() {
    let away = "time_s,available\n0,1\n0.3,0\n3600,1\n";
    let throttled = "time_s,uplink_mbps\n0,0.0001\n3600,10\n";
    let walk = "device,time_s,x,y\n0,0,9000,0\n0,3600,9000,0\n0,3601,10,10\n";
    for (key, text) in
        [("radio.trace", away), ("radio.trace", throttled), ("radio.device_positions", walk)]
    {
        let (_file, setting) = file_as(key, text);
        let (_sites, sites) = file_as("radio.edge_positions", "x,y\n0,0\n");
        let one = [
            "devices.count=1",
            "edges.count=1",
            "radio.area=50m",
            "stop.updates=3",
            "training.epochs=1",
        ];
        let slow = "training.cycles_per_sample=1e5";
        let outcome = completed(try_quickstart(&[&one[..], &[slow, &sites, &setting]].concat()));
        assert!(outcome.summary.virtual_time_s > 3600.0, "{text}");
    }
}

#[test]
fn a_cloud_that_asks_few_is_not_stalled_while_any_device_is_covered() {
    for mode in ["federation.mode=sync", "federation.mode=async"] {
        let few = [mode, "federation.participants=1", "stop.updates=60", "model.layers=[]"];
        let outcome = completed(try_quickstart(&[&few[..], &["radio.range=200m"]].concat()));
        assert!(outcome.metric("radio.covered") < 0.9);

        let nobody = try_quickstart(&[&few[..], &["radio.range=1m"]].concat()).unwrap();
        assert_says(&nobody.summary.reason.unwrap(), &["24 of the 24 devices hear no server"]);
    }
}

#[test]
fn a_plan_has_as_many_devices_as_the_rule_needs() {
    let text = |keys: &str| {
        format!(
            "stop.rounds = 3\nmodel.layers = []\nradio.area = '200 m'\nallocation.policy = 'greedy'\nfederation = {{ {keys} }}"
        )
    };
    // With 16 devices Bulyan withstands 3, and so needs 15.
    assert!(completed(try_run(&text("rule = 'bulyan'"))).metric("federation.updates") >= 45.0);
    completed(try_run(&text("rule = 'median', mode = 'buffered', buffer = 14")));
}

#[test]
fn a_stall_names_what_is_short() {
    let crash = "fault=[{kind='crash', target='device.0..17'}]";
    for (rule, short) in [
        (
            "federation={rule='median', mode='buffered', buffer=8}",
            "8 different devices to fill the buffer of `median`, which has 6",
        ),
        (
            "federation={rule='bulyan'}",
            "the 19 updates that `bulyan` needs; the last round brought 6",
        ),
    ] {
        let outcome =
            try_quickstart(&["model.layers=[]", "training.epochs=1", rule, crash]).unwrap();
        assert_eq!(outcome.summary.status, RunStatus::Stalled);
        assert_says(&outcome.summary.reason.unwrap(), &[short, "the crash fault on device.0..17"]);
    }
}

#[test]
fn the_first_round_over_d2d_links_waits_for_the_routes() {
    let outcome = completed(try_run(
        "stop.rounds = 1\nmodel.layers = []\nd2d.speed = '0 m/s'\nd2d.spacing = '10 m'",
    ));
    let counts =
        ["updates", "skipped", "missed"].map(|name| outcome.metric(&format!("federation.{name}")));
    assert_eq!(counts, [16.0, 0.0, 0.0]);
}

fn warnings(outcome: &Outcome) -> String {
    outcome.summary.warnings.join("\n")
}

#[test]
fn one_familys_end_does_not_end_anothers_work() {
    let outcome = completed(try_quickstart(&["stop.updates=24", SMALL_ROBOTS]));
    assert_eq!(outcome.metric("federation.updates"), 24.0);
    assert!(outcome.metric("robots.success_rate").is_finite());
    assert!(!warnings(&outcome).contains("before robots had finished"));

    let beside_phold = completed(try_quickstart(&["stop.updates=240", "phold.agents=2"]));
    assert_eq!(beside_phold.metric("federation.updates"), 240.0);
    let brief = completed(try_run("phold.agents = 2\nledger.transactions = 1"));
    assert_eq!(brief.summary.virtual_time_s, 0.2);
}

#[test]
fn a_family_with_no_end_of_its_own_stops_with_the_federation() {
    let outcome = completed(try_quickstart(&["stop={updates=24, time='1 h'}", "ledger.clients=1"]));
    assert!(outcome.summary.virtual_time_s < 10.0);
}

#[test]
fn results_that_an_early_end_leaves_out_are_named() {
    let access = "access={policy='aloha', observed_slots=500}";
    let outcome = completed(try_quickstart(&["stop={time='1 s'}", "robots={}", access]));
    assert_says(&warnings(&outcome), &["before access had finished", "`access.throughput`"]);
    assert_says(&warnings(&outcome), &["before robots had finished", "`robots.steps_to_target`"]);
}

#[test]
fn the_stop_time_is_not_followed_by_a_wait_for_a_fault_that_lifts_years_later() {
    let outage = "fault=[{kind='crash', target='ledger.2..3', at='1 s', for='1e9 s'}]";
    let outcome =
        completed(try_built_in("ledger", &["stop.time=2 s", "ledger.transactions=1000", outage]));
    assert_says(&warnings(&outcome), &["ledger made no progress", "lifts only much later"]);
}

#[test]
fn a_result_that_is_not_a_number_is_named() {
    let ruin = ["federation.rule=mean", "fault.0.scale=1e4", "stop.rounds=60"];
    let outcome = completed(try_built_in("poisoning", &ruin));
    let left_out =
        outcome.metrics.values().filter(|(name, _)| !outcome.summary.metrics.contains_key(*name));
    let named: Vec<_> = left_out.map(|(name, _)| format!("`{name}` is ")).collect();
    assert!(!named.is_empty());
    named.iter().for_each(|name| assert_says(&warnings(&outcome), &[name]));
}
