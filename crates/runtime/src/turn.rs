//! A host's busy window, offered to the compute pool so that hosts run side by side.

use std::sync::Arc;

use crossbeam_channel::RecvTimeoutError;

use crate::pool::{Backlog, SPIN};
use crate::shard::{Order, Report, Shard};

pub(crate) async fn share(
    backlog: Arc<Backlog>,
    mut shard: Box<Shard>,
    order: Order,
) -> (Report, Box<Shard>) {
    let (done, finished) = crossbeam_channel::bounded(1);
    backlog
        .offer_turn(shard.out.host, Box::new(move || drop(done.send((shard.run(order), shard)))));
    // The other hosts make their offers meanwhile.
    tokio::task::yield_now().await;
    while backlog.run_turn() {}
    loop {
        backlog.help_until(|| !finished.is_empty());
        match finished.recv_timeout(SPIN) {
            Ok(finished) => return finished,
            Err(RecvTimeoutError::Timeout) => {}
            Err(RecvTimeoutError::Disconnected) => panic!("a host's turn panicked"),
        }
    }
}
