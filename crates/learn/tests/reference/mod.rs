//! A network as PyTorch defines it, in plain loops over f64 and its saved tensors.

use std::mem;

use edgetwin_learn::nn::*;

/// A batch, by sample, channel, row and column.
#[derive(Clone)]
struct Images {
    shape: [usize; 4],
    values: Vec<f64>,
}

impl Images {
    fn new(shape: [usize; 4], value: impl Fn([usize; 4]) -> f64) -> Self {
        Self { shape, values: cells(shape).map(value).collect() }
    }

    /// `None` off the image.
    fn get(&self, at: [usize; 4]) -> Option<f64> {
        let [n, c, y, x] = at;
        let [_, channels, height, width] = self.shape;
        let is_inside = c < channels && y < height && x < width;
        is_inside.then(|| self.values[((n * channels + c) * height + y) * width + x])
    }

    fn map(mut self, rule: impl Fn(f64) -> f64) -> Self {
        self.values.iter_mut().for_each(|value| *value = rule(*value));
        self
    }

    fn flattened(self) -> Self {
        Self { shape: [self.shape[0], self.values.len() / self.shape[0], 1, 1], ..self }
    }
}

fn cells([a, b, c, d]: [usize; 4]) -> impl Iterator<Item = [usize; 4]> {
    (0..a * b * c * d).map(move |i| [i / (b * c * d), i / (c * d) % b, i / d % c, i % d])
}

struct Module {
    tensors: Vec<Tensor>,
    is_training: bool,
    other_path: Images,
}

/// The outputs for a batch. In training, batch norm goes by the batch's statistics.
pub fn outputs(
    network: &Network,
    parameters: &[f32],
    inputs: &[f32],
    is_training: bool,
) -> Vec<f64> {
    let Shape { height, width, channels } = network.input();
    let samples = inputs.len() / network.inputs();
    let tensors = network.tensors(parameters);
    let mut x = Images::new([samples, channels, height, width], |[n, c, y, x]| {
        inputs[((n * height + y) * width + x) * channels + c].into()
    });
    // Every network of the tests that takes images has a convolution.
    let mut has_flatten = tensors.iter().any(|tensor| tensor.shape.len() == 4);
    if !has_flatten {
        x = x.flattened();
    }
    let mut module = Module { tensors, is_training, other_path: x.clone() };
    let mut index = 0;
    for &layer in network.layers().iter().chain([&Layer::Dense(network.outputs())]) {
        if matches!(layer, Layer::Dense(_)) {
            index += usize::from(mem::take(&mut has_flatten));
        }
        x = module.apply(layer, &index.to_string(), x);
        index += 1;
    }
    x.values
}

impl Module {
    fn tensor(&self, path: &str, name: &str) -> &[f32] {
        let name = format!("{path}.{name}");
        &self.tensors.iter().find(|tensor| tensor.name == name).expect(&name).values
    }

    fn apply(&mut self, layer: Layer, path: &str, x: Images) -> Images {
        let [samples, inputs, height, width] = x.shape;
        match layer {
            Layer::Dropout(_) => x,
            Layer::Relu => x.map(|x| x.max(0.0)),
            Layer::Tanh => x.map(f64::tanh),
            Layer::Sigmoid => x.map(|x| 1.0 / (1.0 + (-x).exp())),
            Layer::Dense(units) => {
                self.apply(format!("conv {units} 1").parse().unwrap(), path, x.flattened())
            }
            Layer::Conv { channels, sweep, bias } => {
                let weights = self.tensor(path, "weight");
                let biases = bias.then(|| self.tensor(path, "bias"));
                slide(&x, sweep, Window::Side(1), channels, |[n, channel], pixels| {
                    let mut weights = weights[channel * inputs * pixels.len()..].iter();
                    let mut sum = biases.map_or(0.0, |biases| biases[channel].into());
                    for input in 0..inputs {
                        for (&[row, column], &weight) in pixels.iter().zip(&mut weights) {
                            sum +=
                                f64::from(weight) * x.get([n, input, row, column]).unwrap_or(0.0);
                        }
                    }
                    sum
                })
            }
            Layer::MaxPool(sweep) | Layer::AvgPool(sweep) => {
                slide(&x, sweep, sweep.window, inputs, |[n, c], pixels| {
                    let values =
                        pixels.iter().filter_map(|&[row, column]| x.get([n, c, row, column]));
                    match layer {
                        Layer::MaxPool(_) => values.fold(f64::MIN, f64::max),
                        _ => values.sum::<f64>() / pixels.len() as f64,
                    }
                })
            }
            Layer::GlobalAvgPool => {
                self.apply(format!("avgpool {height}x{width}").parse().unwrap(), path, x)
            }
            Layer::Norm(norm) => self.normalise(norm, path, &x),
            Layer::ZeroPad(before, after) => Images::new(
                [samples, before + inputs + after, height, width],
                |[n, c, row, column]| {
                    x.get([n, c.wrapping_sub(before), row, column]).unwrap_or(0.0)
                },
            ),
            Layer::Branch => {
                self.other_path = x.clone();
                x
            }
            Layer::Shortcut => mem::replace(&mut self.other_path, x),
            Layer::Add => {
                Images::new(x.shape, |at| x.get(at).unwrap() + self.other_path.get(at).unwrap())
            }
            Layer::Residual { channels, stride, norm, zero_pads } => {
                let half = channels.saturating_sub(inputs) / 2;
                let shortcut = match zero_pads {
                    _ if stride == 1 && channels == inputs => String::new(),
                    true => format!("maxpool 1 stride {stride}, zeropad {half} {half},"),
                    false => format!(
                        "downsample.0: conv {channels} 1 stride {stride} nobias, downsample.1: {norm},"
                    ),
                };
                let parts = format!(
                    "branch, conv1: conv {channels} 3x3 pad 1x1 stride {stride} nobias, bn1: {norm}, relu, \
                    conv2: conv {channels} 3x3 pad 1x1 nobias, bn2: {norm}, shortcut, {shortcut} add, relu"
                );
                parts.split(',').fold(x, |x, part| {
                    let (name, layer) = part.trim().split_once(':').unwrap_or(("", part));
                    self.apply(layer.parse().unwrap(), &format!("{path}.{name}"), x)
                })
            }
        }
    }

    fn normalise(&self, norm: Norm, path: &str, x: &Images) -> Images {
        let channels = x.shape[1];
        let set = |[n, c, _, _]: [usize; 4]| match norm {
            Norm::Batch { .. } => c,
            Norm::Group { groups, .. } => n * groups + c * groups / channels,
        };
        let mut sums = vec![[0.0; 3]; x.shape[0] * channels];
        for (at, value) in cells(x.shape).zip(&x.values) {
            (0..3).for_each(|power| sums[set(at)][power] += value.powi(power as i32));
        }
        let (Norm::Batch { epsilon, .. } | Norm::Group { epsilon, .. }) = norm;
        let is_frozen = !self.is_training && matches!(norm, Norm::Batch { .. });
        let running =
            is_frozen.then(|| ["running_mean", "running_var"].map(|name| self.tensor(path, name)));
        let [scales, shifts] = ["weight", "bias"].map(|name| self.tensor(path, name));
        Images::new(x.shape, |at| {
            let [count, sum, squares] = sums[set(at)];
            let own = [sum / count, squares / count - (sum / count).powi(2)];
            let [mean, variance] = running.map_or(own, |both| both.map(|all| all[at[1]].into()));
            let standard = (x.get(at).unwrap() - mean) / (variance + f64::from(epsilon)).sqrt();
            standard * f64::from(scales[at[1]]) + f64::from(shifts[at[1]])
        })
    }
}

/// Gives each output the `value` of its sample and channel, and of the pixels under its window.
fn slide(
    x: &Images,
    sweep: Sweep,
    usual_stride: Window,
    channels: usize,
    value: impl Fn([usize; 2], &[[usize; 2]]) -> f64,
) -> Images {
    let [samples, _, height, width] = x.shape;
    let sides = |window, on_a_row| match window {
        Window::Side(side) => [if height == 1 { on_a_row } else { side }, side],
        Window::Rectangle(rows, columns) => [rows, columns],
    };
    let window = sides(sweep.window, 1);
    let stride = sides(sweep.stride.unwrap_or(usual_stride), 1);
    let padding = match sweep.padding {
        Padding::None => [0, 0],
        Padding::Same => window.map(|side| side - 1),
        Padding::By(border) => sides(border, 0).map(|side| 2 * side),
    };
    let outputs =
        |axis: usize| ([height, width][axis] + padding[axis] - window[axis]) / stride[axis] + 1;
    Images::new([samples, channels, outputs(0), outputs(1)], |[n, c, row, column]| {
        let pixels = cells([1, 1, window[0], window[1]]).map(|[_, _, down, across]| {
            let top = (row * stride[0] + down).wrapping_sub(padding[0] / 2);
            [top, (column * stride[1] + across).wrapping_sub(padding[1] / 2)]
        });
        value([n, c], &pixels.collect::<Vec<_>>())
    })
}
