//! Checks a stored chain, with nothing but its file.

use std::io::{self, BufRead};

use ed25519_dalek::VerifyingKey;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::chain::{self, Block, FORMAT, Header, Seal};
use super::digest::Digest;
use super::keys::Statement;
use super::pbft::{Claim, Fate, Phase, State, quorum};
use super::settings::MOST_NODES;
use super::transaction::Transaction;

/// The first thing that is wrong with a chain.
#[derive(Debug, thiserror::Error)]
pub enum Damage {
    /// The first line is wrong, in this way.
    #[error("the header (line 1) {0}")]
    Header(String),
    /// A block is wrong.
    #[error("block {height} (line {}) {problem}", height + 1)]
    Block {
        /// Its height, from 1.
        height: u64,
        /// What is wrong with it.
        problem: String,
    },
    /// The file ends with no seal, after this many sound blocks.
    #[error("the file is cut short: it has no seal after block {0}")]
    CutShort(u64),
    /// The last line is wrong.
    #[error("the seal after block {blocks} {problem}")]
    Seal {
        /// The sound blocks before it.
        blocks: u64,
        /// What is wrong with it.
        problem: String,
    },
    /// Reading failed.
    #[error("it cannot be read: {0}")]
    Unreadable(#[from] io::Error),
}

/// What a sound chain holds.
#[derive(Debug)]
pub struct Verified {
    /// How many replicas kept it.
    pub replicas: usize,
    /// Its height.
    pub blocks: u64,
    /// The transactions that took effect.
    pub transactions: u64,
    /// The hash of its last block.
    pub head: Digest,
}

/// Checks every link and commit certificate, and shows `visit` each transaction that took effect,
/// with its block's height.
pub fn verify_chain(
    mut file: impl BufRead,
    mut visit: impl FnMut(u64, &Transaction),
) -> Result<Verified, Damage> {
    let mut line = Vec::new();
    file.read_until(b'\n', &mut line)?;
    let keys = read_header(&line).map_err(Damage::Header)?;
    let mut state = State::default();
    let mut transactions = 0;
    loop {
        line.clear();
        file.read_until(b'\n', &mut line)?;
        let blocks = state.height;
        let head = state.head;
        if !line.ends_with(b"\n") {
            return Err(Damage::CutShort(blocks));
        }
        if file.fill_buf()?.is_empty() && parse::<Block>(&line).is_err() {
            let seal = parse::<Seal>(&line).map_err(|problem| Damage::Seal { blocks, problem })?;
            if seal != (Seal { blocks, head }) {
                return Err(Damage::Seal { blocks, problem: "belongs to another chain".into() });
            }
            return Ok(Verified { replicas: keys.len(), blocks, transactions, head });
        }
        let applied = parse(&line).and_then(|block| replay(block, &keys, &mut state));
        for transaction in
            applied.map_err(|problem| Damage::Block { height: blocks + 1, problem })?
        {
            transactions += 1;
            visit(state.height, &transaction);
        }
    }
}

/// JSON can spell one value in many ways; any but ours means that the file was changed.
fn parse<T: Serialize + DeserializeOwned>(line: &[u8]) -> Result<T, String> {
    let value = serde_json::from_slice(line)
        .map_err(|error| format!("is malformed at column {}", error.column()))?;
    if chain::line(&value) == line {
        Ok(value)
    } else {
        Err("has been reformatted or added to".into())
    }
}

fn read_header(line: &[u8]) -> Result<Vec<VerifyingKey>, String> {
    let format = serde_json::from_slice::<serde_json::Value>(line)
        .ok()
        .and_then(|header| header["format"].as_u64());
    if let Some(format) = format.filter(|format| *format != u64::from(FORMAT)) {
        return Err(format!("says format {format}, and this version reads format {FORMAT}"));
    }
    let header: Header = parse(line)?;
    let replicas = header.keys.len();
    if !(1..=MOST_NODES as usize).contains(&replicas)
        || header != Header::new(header.seed, replicas as u32)
    {
        return Err("holds keys that do not derive from its seed".into());
    }
    header
        .keys
        .iter()
        .map(|key| VerifyingKey::from_bytes(&key.0).map_err(|error| error.to_string()))
        .collect()
}

/// Executes a block as a replica would, and returns the transactions that took effect.
fn replay(
    block: Block,
    keys: &[VerifyingKey],
    state: &mut State,
) -> Result<Vec<Transaction>, String> {
    let Block { height, previous, hash, body } = block;
    let digest = body.batch_digest();
    if (height, previous) != (state.height + 1, state.head) {
        return Err("does not follow from the block before it".into());
    }
    if hash != previous.then(digest) {
        return Err("does not match its hash".into());
    }

    let quorum = quorum::quorum(keys.len() as u32);
    if body.commits.len() < quorum || !body.commits.is_sorted_by(|a, b| a.replica < b.replica) {
        return Err(format!("lacks commit votes from {quorum} different replicas"));
    }
    let claim = Claim { phase: Phase::Commit, view: body.view, sequence: height, digest }.digest();
    for commit in &body.commits {
        if !keys.get(commit.replica as usize).is_some_and(|key| commit.signature.is_by(key, claim))
        {
            return Err(format!("has a commit vote that ledger.{} did not sign", commit.replica));
        }
    }

    state.height = height;
    state.head = hash;
    let mut applied = Vec::new();
    let mut skipped = Vec::new();
    for (place, request) in (0..).zip(body.requests) {
        if state.fate(&request) == Fate::Open {
            state.note_executed(&request);
            applied.push(request.transaction);
        } else {
            skipped.push(place);
        }
    }
    if skipped == body.skipped {
        Ok(applied)
    } else {
        Err("lists the wrong requests as skipped".into())
    }
}
