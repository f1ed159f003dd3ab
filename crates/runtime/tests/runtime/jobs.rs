//! Deferred work.

use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use edgetwin_runtime::{Deferred, Job, Options, Simulation, Status, codec};
use serde::{Deserialize, Serialize};

use crate::stage::{cast, note, numbers};

/// One more than the sum of its inputs.
#[derive(Serialize, Deserialize)]
pub struct Count(pub Vec<Deferred<Count>>);

impl Job for Count {
    type Output = u32;

    fn run(&self) -> u32 {
        1 + self.0.iter().map(|input| *input.get()).sum::<u32>()
    }

    fn wire_bytes(&self) -> Option<u64> {
        Some(1_000)
    }
}

#[test]
fn jobs_that_read_each_other_finish_on_any_number_of_threads() {
    for threads in [1, 2, 8] {
        let (cast, _) = cast(1, |cue, peers, cx| {
            if cue.is_none() {
                // Each job reads the two before it, which makes the Leonardo numbers.
                let mut jobs = vec![cx.compute(Count(Vec::new())), cx.defer(Count(Vec::new()))];
                (0..28).for_each(|n| jobs.push(cx.compute(Count(jobs[n..].to_vec()))));
                assert_eq!(codec::wire_bytes(&jobs[29]), 1_000);
                cx.send(peers.at(0), note(*jobs[29].get()));
            }
        });
        let mut simulation = Simulation::new(cast, Options { threads, ..Options::default() });
        assert_eq!(
            (simulation.run(), numbers(&simulation, 0)),
            (Status::Completed, vec![1_664_079])
        );
    }
}

static RUNS: AtomicU32 = AtomicU32::new(0);

#[derive(Serialize, Deserialize)]
struct Broken;

impl Job for Broken {
    type Output = ();

    fn run(&self) {
        RUNS.fetch_add(1, Relaxed);
        panic!("bad job");
    }
}

#[test]
fn a_job_that_nobody_reads_is_not_computed_and_its_error_is_its_readers() {
    for read in [false, true] {
        let (cast, _) = cast(1, move |_, _, cx| {
            let job = cx.compute(Broken);
            if read {
                job.get();
            }
        });
        let status = Simulation::new(cast, Options::default()).run();
        assert_eq!(matches!(status, Status::Failed(failure) if failure.detail == "bad job"), read);
        assert_eq!(RUNS.load(Relaxed), u32::from(read));
    }
}
