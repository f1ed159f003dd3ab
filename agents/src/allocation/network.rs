//! The networks of the policies that learn, and their files.

use edgetwin_learn::nn::{Layer, Network, Shape, Weights};
use edgetwin_learn::rl::Policy;
use edgetwin_world::allocation::{CHOICES, FEATURES};

use super::settings::{Kind, Settings};
use crate::scenario::{Problem, Stage};

/// The key in a file's header that names its policy and the version of that policy's inputs.
const LABEL: &str = "edgetwin.allocation";

fn label(kind: Kind) -> String {
    format!("{} 1", kind.name())
}

/// The policy's network, fresh or loaded; none for a policy that does not learn.
pub fn first(settings: &Settings, stage: &Stage) -> Result<Option<Policy>, Problem> {
    const KEY: &str = "allocation.load";
    let kind = settings.policy;
    let (first, second, outputs) = match kind {
        Kind::Drl => (120, 80, CHOICES),
        Kind::A3c => (64, 32, CHOICES + 1),
        _ if settings.load.is_none() => return Ok(None),
        _ => {
            let problem = Problem::new(KEY, format!("`{}` has no network to load", kind.name()));
            return Err(problem.help("set allocation.policy to `drl` or `a3c`"));
        }
    };
    let layers = [Layer::Dense(first), Layer::Relu, Layer::Dense(second), Layer::Relu];
    let network = Network::new(Shape::flat(FEATURES), &layers, outputs).expect("the layers fit");
    let Some(path) = &settings.load else {
        return Ok(Some(Policy::fresh(network.into(), &mut stage.cast.rng("policy", 0))));
    };
    let refuse =
        |cause: &dyn std::fmt::Display| Problem::new(KEY, format!("{}: {cause}", path.display()));
    let file = Weights::from_bytes(&stage.read(KEY, path)?).map_err(|error| refuse(&error))?;
    match file.metadata.get(LABEL) {
        Some(found) if *found == label(kind) => {}
        Some(found) => return Err(refuse(&format!("it holds `{found}`, not `{}`", label(kind)))),
        None => {
            return Err(
                refuse(&"it holds no allocation policy").help("use a run's policy.safetensors")
            );
        }
    }
    let weights = file.parameters(&network).map_err(|error| refuse(&error))?;
    Ok(Some(Policy { scorer: network.into(), weights }))
}

/// A safetensors file that [`first`] can load.
pub fn save(kind: Kind, policy: &Policy) -> Vec<u8> {
    policy.named_weights().with_metadata(LABEL, label(kind)).to_bytes()
}
