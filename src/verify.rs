//! `edgetwin verify`: checks a run's ledger, and the models that it vouches for.

use std::fs::{self, File};
use std::io::BufReader;
use std::path::{Path, PathBuf};

use edgetwin_agents::federation::model_digest;
use edgetwin_agents::ledger::{CHAIN_FILE, Digest, Transaction, Verified, verify_chain};
use edgetwin_learn::nn::Weights;

use crate::Error;
use crate::terminal::print;

const MODEL_FILE: &str = "model.safetensors";
/// Where the robots' model is when another family has the usual name.
const ROBOTS_FILE: &str = "robots/model.safetensors";

#[derive(clap::Args)]
pub(crate) struct Args {
    /// A run's folder; or its ledger folder or chain file, to check the chain alone
    dir: PathBuf,
}

/// A model on the chain.
struct Entry {
    version: u64,
    digest: Digest,
    height: u64,
}

pub(crate) fn command(Args { dir }: Args) -> Result<(), Error> {
    fs::metadata(&dir).map_err(Error::reading(&dir))?;
    let whole = dir.join(CHAIN_FILE);
    let is_run = whole.parent().is_some_and(Path::is_dir);
    let alone = [dir.join(whole.file_name().unwrap_or_default()), dir.clone()]
        .into_iter()
        .find(|path| path.is_file());
    let Some(path) = is_run.then_some(whole).or(alone) else {
        let dir = dir.display();
        return Err(Error::input(format!(
            "{dir} holds no ledger; a run writes one when it ends, if its scenario has a [ledger] section"
        )));
    };

    let mut models = Vec::new();
    let mut shared_models = Vec::new();
    let note = |height, transaction: &Transaction| match *transaction {
        Transaction::GlobalModel { version, digest } => {
            models.push(Entry { version, digest, height })
        }
        Transaction::Knowledge { version, digest } => {
            shared_models.push(Entry { version, digest, height })
        }
        _ => {}
    };
    let verified = File::open(&path)
        .map_err(Into::into)
        .and_then(|file| verify_chain(BufReader::new(file), note));
    let Verified { replicas, blocks, transactions, head } = verified
        .map_err(|damage| Error::Failed(format!("{} is damaged: {damage}", path.display())))?;
    print(format!(
        "the ledger is sound: {blocks} blocks, {transactions} transactions, {replicas} replicas\nhead: {head}"
    ));

    for (file, models) in [(MODEL_FILE, &models[..]), (ROBOTS_FILE, &[])] {
        let model = dir.join(file);
        if is_run && (model.exists() || !models.is_empty()) {
            let finding = check_model(&model, models, &shared_models)
                .map_err(|problem| Error::Failed(format!("{} {problem}", model.display())))?;
            print(format!("{file} {finding}"));
        }
    }
    Ok(())
}

/// Checks a file against the federation's `models`, or if there are none the robots' `shared_models`.
fn check_model(path: &Path, models: &[Entry], shared_models: &[Entry]) -> Result<String, String> {
    let bytes = fs::read(path).map_err(|error| format!("cannot be read: {error}"))?;
    let weights = Weights::from_bytes(&bytes).map_err(|error| format!("is damaged: {error}"))?;
    let number = |key: &str| weights.metadata.get(key).and_then(|number| number.parse().ok());
    match (number("edgetwin.version"), number("edgetwin.edition")) {
        (Some(version), _) => check_version(&weights, version, models),
        _ if !models.is_empty() => Err("does not say which version it is".into()),
        (_, Some(shared_model)) => check_version(&weights, shared_model, shared_models),
        _ => Ok("names no version, so the ledger says nothing of it".into()),
    }
}

/// A run can end after a model is committed and before its owner hears of it, so the model in
/// effect is the newest on the chain or the one before.
fn check_version(weights: &Weights, version: u64, committed: &[Entry]) -> Result<String, String> {
    let newest = committed.iter().map(|entry| entry.version).max().unwrap_or(0);
    if version == 0 && newest <= 1 {
        return Ok("is the initial model, which is not committed".into());
    }
    if version < newest.saturating_sub(1) {
        return Err(format!("is version {version}, and the ledger goes on to version {newest}"));
    }
    let digest = Digest(model_digest(weights));
    let candidates = || committed.iter().filter(|entry| entry.version == version);
    match (candidates().find(|entry| entry.digest == digest), candidates().next_back()) {
        (Some(entry), _) => {
            Ok(format!("is version {version}, as committed in block {}", entry.height))
        }
        (None, Some(entry)) => Err(format!(
            "has the digest {digest}, and block {} committed {}",
            entry.height, entry.digest
        )),
        (None, None) => Err(format!("is version {version}, which was never committed")),
    }
}
