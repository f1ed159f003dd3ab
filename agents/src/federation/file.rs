//! A model as it is stored outside the run.

use edgetwin_learn::data::Split;
use edgetwin_learn::nn::Weights;

/// The contents of a model's file: its weights, and how to encode inputs for them.
pub(crate) fn saved(mut weights: Weights, data: &Split) -> Weights {
    if !data.train.class_names().is_empty() {
        weights = weights.with_metadata(
            "edgetwin.classes",
            serde_json::json!(data.train.class_names()).to_string(),
        );
    }
    match &data.encoding {
        Some(encoding) => {
            weights.with_metadata("edgetwin.encoding", serde_json::json!(encoding).to_string())
        }
        None => weights,
    }
}

/// The digest that the ledger holds for a model: BLAKE3 of its tensors' little-endian values, in
/// order of their names.
pub fn model_digest(weights: &Weights) -> [u8; 32] {
    let mut tensors: Vec<_> = weights.tensors.iter().collect();
    tensors.sort_by_key(|tensor| &tensor.name);
    digest_of(tensors.into_iter().map(|tensor| &tensor.values[..]))
}

pub(super) fn digest_of<'a>(vectors: impl IntoIterator<Item = &'a [f32]>) -> [u8; 32] {
    let mut hasher = blake3::Hasher::new();
    for values in vectors {
        hasher.update(
            values.iter().map(|value| value.to_le_bytes()).collect::<Vec<_>>().as_flattened(),
        );
    }
    hasher.finalize().into()
}
