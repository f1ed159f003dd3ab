//! A network's parameters under the names and layout of the same `torch.nn.Sequential`.
//!
//! PyTorch puts channels first, and a `Flatten` before the first dense layer takes an index.

use std::collections::BTreeMap;
use std::ops::Range;

use super::plan::{Operation, Step};
use super::{Error, Network, Tensor};

/// A tensor, with where each of its values lies in the parameter vector.
struct Placement {
    name: String,
    shape: Vec<usize>,
    places: Box<dyn Iterator<Item = usize>>,
}

impl Network {
    /// This network as a PyTorch module of the same layers has it. `names` gives the module's name
    /// for each tensor, and an image is flattened with its channels first.
    ///
    /// # Errors
    /// If a tensor has no name there.
    pub fn with_names(mut self, names: &BTreeMap<String, String>) -> Result<Self, Error> {
        self.names = None;
        let theirs = |Placement { name, .. }| {
            let missing = || Error::Weights(format!("the module has no tensor for {name:?}"));
            names.get(&name).cloned().ok_or_else(missing)
        };
        self.names = Some(placements(&self).into_iter().map(theirs).collect::<Result<_, _>>()?);
        Ok(self)
    }
}

pub(super) fn tensors(network: &Network, parameters: &[f32]) -> Vec<Tensor> {
    let tensor = |Placement { name, shape, places }| Tensor {
        name,
        shape,
        values: places.map(|place: usize| parameters[place]).collect(),
    };
    placements(network).into_iter().map(tensor).collect()
}

pub(super) fn parameters(network: &Network, tensors: &[Tensor]) -> Vec<f32> {
    let mut parameters = vec![0.0; network.parameter_count()];
    for (placement, tensor) in placements(network).into_iter().zip(tensors) {
        placement.places.zip(&tensor.values).for_each(|(place, &value)| parameters[place] = value);
    }
    parameters
}

fn placements(network: &Network) -> Vec<Placement> {
    let flattens = !network.steps[0].is_flat;
    let takes_images = flattens || network.names.is_some();
    let mut placements = Vec::new();
    for step in network.steps.iter() {
        let is_flattened = step.is_flat || matches!(step.operation, Operation::Dense(_));
        let index = step.layer + usize::from(flattens && is_flattened);
        let channels = if takes_images { step.input.channels } else { 1 };
        for mut placement in of_step(step, channels) {
            placement.name = format!("{index}{}.{}", step.part, placement.name);
            placements.push(placement);
        }
    }
    for (placement, name) in placements.iter_mut().zip(network.names.iter().flat_map(|all| &**all))
    {
        placement.name.clone_from(name);
    }
    placements
}

/// The tensors of a step whose input has this many channels.
fn of_step(step: &Step, channels: usize) -> Vec<Placement> {
    let Step { operation, parameters, buffers, .. } = step;
    let (fan_in, units) = operation.fan();
    let (shape, by_unit) = match operation {
        Operation::Dense(dense) => (vec![units, fan_in], dense.by_unit()),
        Operation::Conv(conv) => {
            (vec![units, channels, conv.geometry.down.extent, conv.geometry.across.extent], false)
        }
        Operation::Normalise(normalise) => {
            let len = normalise.channels;
            let starts = parameters.clone().step_by(len).chain(buffers.clone().step_by(len));
            let names = ["weight", "bias", "running_mean", "running_var"].into_iter();
            let place = |(name, start)| vector(name, start..start + len, channels);
            return names.zip(starts).map(place).collect();
        }
        _ => return Vec::new(),
    };
    let (unit_step, input_step) = if by_unit { (fan_in, 1) } else { (1, units) };
    let start = parameters.start;
    let places = (0..units).flat_map(move |unit| {
        let first = start + unit * unit_step;
        channels_first(fan_in, channels).map(move |input| first + input * input_step)
    });
    let mut tensors = vec![Placement { name: "weight".into(), shape, places: Box::new(places) }];
    let bias = start + fan_in * units..parameters.end;
    if !bias.is_empty() {
        tensors.push(vector("bias", bias, 1));
    }
    tensors
}

fn vector(name: &str, range: Range<usize>, channels: usize) -> Placement {
    let places = channels_first(range.len(), channels).map(move |at| range.start + at);
    Placement { name: name.into(), shape: vec![range.len()], places: Box::new(places) }
}

/// The places of `len` values that are stored with their channels last, in PyTorch's order.
fn channels_first(len: usize, channels: usize) -> impl Iterator<Item = usize> {
    (0..channels).flat_map(move |channel| (channel..len).step_by(channels))
}
