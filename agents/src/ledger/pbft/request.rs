//! Clients' requests, and the batches that the replicas order.

use std::fmt;
use std::sync::{Arc, OnceLock};

use serde::{Deserialize, Serialize};

use crate::ledger::digest::Digest;
use crate::ledger::keys::{Keys, Signed, Statement};
use crate::ledger::transaction::Transaction;

/// A client, and the number that it gave a request. It never uses a number twice.
pub type RequestId = (u32, u64);

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Request {
    pub client: u32,
    pub number: u64,
    /// The client waits for no request below this number, so replicas may forget those.
    pub floor: u64,
    pub transaction: Transaction,
}

impl Request {
    pub fn id(&self) -> RequestId {
        (self.client, self.number)
    }
}

impl Statement for Request {
    const TAG: u8 = 1;
    const BY_CLIENT: bool = true;
}

impl Signed<Request> {
    pub fn is_genuine(&self, keys: &Keys) -> bool {
        self.signer() == self.client && keys.check(self)
    }
}

/// The requests of one block; the empty batch is the no-op that fills a gap. Cloning shares it.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Batch(Arc<Requests>);

#[derive(Default, Serialize, Deserialize)]
struct Requests {
    requests: Vec<Signed<Request>>,
    #[serde(skip)]
    digest: OnceLock<Digest>,
}

impl Batch {
    pub fn new(requests: Vec<Signed<Request>>) -> Self {
        Self(Arc::new(Requests { requests, digest: OnceLock::new() }))
    }

    pub fn requests(&self) -> &[Signed<Request>] {
        &self.0.requests
    }

    pub fn digest(&self) -> Digest {
        *self.0.digest.get_or_init(|| Self::digest_of(self.requests().iter().map(Signed::digest)))
    }

    /// The digest of a batch whose requests have these digests.
    pub fn digest_of(requests: impl Iterator<Item = Digest>) -> Digest {
        requests.fold(Digest::default(), Digest::then)
    }
}

impl fmt::Debug for Batch {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_list().entries(self.requests().iter().map(|request| request.id())).finish()
    }
}
