//! A network's parameters under the names and layout of the same `torch.nn.Sequential`.
//!
//! PyTorch puts channels first, and a `Flatten` after the last image layer takes an index.

use super::plan::{Operation, Step};
use super::{Layer, Network, Shape, Tensor};

/// A tensor, with where each of its values lies in the parameter vector.
struct Placement {
    name: String,
    shape: Vec<usize>,
    places: Box<dyn Iterator<Item = usize>>,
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
    let flattens = network
        .layers()
        .iter()
        .any(|layer| matches!(layer, Layer::Conv { .. } | Layer::MaxPool(_)));
    let mut input = if flattens { network.input() } else { Shape::flat(network.inputs()) };
    let mut placements = Vec::new();
    for Step { operation, layer, output, parameters } in network.steps.iter() {
        let (fan_in, units) = operation.fan();
        let channels = std::mem::replace(&mut input, *output).channels;
        let (index, shape, by_unit) = match operation {
            Operation::Dense(dense) => {
                (layer + usize::from(flattens), vec![units, fan_in], dense.by_unit())
            }
            Operation::Conv(conv) => {
                (*layer, vec![units, channels, conv.rows, conv.columns], false)
            }
            Operation::Pool(_) | Operation::Activation(_) | Operation::Dropout(_) => continue,
        };
        let (unit_step, input_step) = if by_unit { (fan_in, 1) } else { (1, units) };
        let start = parameters.start;
        let pixels = fan_in / channels;
        let places = (0..units).flat_map(move |unit| {
            let inputs = (0..channels)
                .flat_map(move |channel| (0..pixels).map(move |pixel| pixel * channels + channel));
            inputs.map(move |input| start + unit * unit_step + input * input_step)
        });
        placements.push(Placement {
            name: format!("{index}.weight"),
            shape,
            places: Box::new(places),
        });
        let places = Box::new(parameters.end - units..parameters.end);
        placements.push(Placement { name: format!("{index}.bias"), shape: vec![units], places });
    }
    placements
}
