//! The layers against answers from elsewhere: plain loops, finite differences, dfdx and sums by hand.

use edgetwin_learn::data::{Dataset, Targets};
use edgetwin_learn::nn::*;
use rand::RngExt;
use rand_pcg::Pcg64Mcg;

fn try_network(input: Shape, layers: &str, outputs: usize) -> Result<Network, Error> {
    let layers: Result<Vec<Layer>, _> = layers.split_terminator(',').map(str::parse).collect();
    Network::new(input, &layers?, outputs)
}

fn network(input: Shape, layers: &str, outputs: usize) -> Network {
    try_network(input, layers, outputs).unwrap()
}

fn noise(len: usize, seed: u128) -> Vec<f32> {
    let mut rng = Pcg64Mcg::new(2 * seed + 1);
    (0..len).map(|_| rng.random_range(-1.0..1.0)).collect()
}

#[track_caller]
fn assert_close(actual: &[f32], expected: &[f32], tolerance: f32) {
    assert_eq!(actual.len(), expected.len());
    for (index, (a, e)) in actual.iter().zip(expected).enumerate() {
        assert!((a - e).abs() <= tolerance, "value {index} is {a}, not {e}");
    }
}

/// Between them these take every path: both dense layouts, both convolution gradients, pools alone.
fn zoo() -> Vec<Network> {
    let image = Shape::image;
    vec![
        network(Shape::flat(5), "", 3),
        network(Shape::flat(300), "dense 37, relu, dense 70, tanh, dense 19, sigmoid", 4),
        network(Shape::flat(7), "tanh, dense 9, relu, sigmoid", 17),
        network(
            image(9, 8, 1),
            "conv 16 5x5 same, relu, maxpool 2, conv 5 3 same, relu, maxpool 2",
            3,
        ),
        network(image(7, 9, 3), "conv 7 2x4 same, tanh, conv 21 3x3, sigmoid, maxpool 2x3", 2),
        network(image(8, 8, 2), "maxpool 2, conv 3 2, conv 4 1x2 valid, dense 6", 2),
        network(image(9, 9, 20), "conv 3 2x6 same, maxpool 2, tanh, maxpool 2", 2),
        network(image(2, 3, 1), "conv 2 1, conv 3 7x6 same", 2),
        network(image(6, 6, 1), "conv 37 2, tanh, conv 2 2x3 same, maxpool 2", 2),
        network(image(6, 6, 2), "dropout 0.1, conv 3 3, relu, dropout 0.2, maxpool 2, dense 5", 2),
        network(Shape::flat(23), "conv 8 5, relu, maxpool 2, conv 4 1x3 same, maxpool 1x2", 5),
    ]
}

/// A `torch.nn.Sequential` in plain loops over f64, channels first, from the saved tensors.
fn reference(network: &Network, parameters: &[f32], sample: &[f32]) -> Vec<f64> {
    let Shape { height: mut h, width: mut w, channels: mut c } = network.input();
    let mut x: Vec<f64> =
        (0..c * h * w).map(|i| sample[i % (h * w) * c + i / (h * w)].into()).collect();
    let tensors = network.tensors(parameters);
    let mut pairs = tensors.chunks(2).map(|pair| (&pair[0], &pair[1].values));
    for layer in network.layers().iter().chain([&Layer::Dense(network.outputs())]) {
        x = match *layer {
            Layer::Dropout(_) => x,
            Layer::Relu => x.iter().map(|x| x.max(0.0)).collect(),
            Layer::Tanh => x.iter().map(|x| x.tanh()).collect(),
            Layer::Sigmoid => x.iter().map(|x| 1.0 / (1.0 + (-x).exp())).collect(),
            Layer::Dense(_) => {
                let (weight, bias) = pairs.next().unwrap();
                let dot =
                    |row: &[f32]| row.iter().zip(&x).map(|(&w, x)| f64::from(w) * x).sum::<f64>();
                weight
                    .values
                    .chunks(x.len())
                    .zip(bias)
                    .map(|(row, &b)| dot(row) + f64::from(b))
                    .collect()
            }
            Layer::Conv { channels, same, .. } => {
                let (weight, bias) = pairs.next().unwrap();
                let kh = weight.shape[2];
                let kw = weight.shape[3];
                let (top, left) = if same { ((kh - 1) / 2, (kw - 1) / 2) } else { (0, 0) };
                let (oh, ow) = if same { (h, w) } else { (h - kh + 1, w - kw + 1) };
                let output = |[o, y, z]: [usize; 3]| {
                    let terms = cells([c, kh, kw])
                        .zip(&weight.values[o * c * kh * kw..])
                        .filter_map(|([i, dy, dz], &weight)| {
                            let y = (y + dy).wrapping_sub(top);
                            let z = (z + dz).wrapping_sub(left);
                            (y < h && z < w).then(|| f64::from(weight) * x[(i * h + y) * w + z])
                        });
                    terms.sum::<f64>() + f64::from(bias[o])
                };
                let outputs = cells([channels, oh, ow]).map(output).collect();
                (c, h, w) = (channels, oh, ow);
                outputs
            }
            Layer::MaxPool(window) => {
                let (ph, pw) = match window {
                    Window::Side(side) => (side.min(h), side),
                    Window::Rectangle(rows, columns) => (rows, columns),
                };
                let output = |[i, y, z]: [usize; 3]| {
                    let value =
                        |[_, dy, dz]: [usize; 3]| x[(i * h + y * ph + dy) * w + z * pw + dz];
                    cells([1, ph, pw]).map(value).fold(f64::MIN, f64::max)
                };
                let outputs = cells([c, h / ph, w / pw]).map(output).collect();
                (h, w) = (h / ph, w / pw);
                outputs
            }
        };
    }
    x
}

fn cells([a, b, c]: [usize; 3]) -> impl Iterator<Item = [usize; 3]> {
    (0..a * b * c).map(move |i| [i / (b * c), i / c % b, i % c])
}

#[test]
fn outputs_match_plain_loops_over_the_saved_tensors() {
    for network in zoo() {
        let parameters = network.init(&mut Pcg64Mcg::new(1));
        let inputs = noise(11 * network.inputs(), 2);
        let expected =
            inputs.chunks(network.inputs()).flat_map(|x| reference(&network, &parameters, x));
        let expected: Vec<f32> = expected.map(|y| y as f32).collect();
        assert_close(
            network.forward(&parameters, &inputs, 11, &mut Scratch::default()),
            &expected,
            1e-5,
        );
    }
}

#[test]
fn gradients_match_finite_differences() {
    for network in zoo() {
        let mut parameters = network.init(&mut Pcg64Mcg::new(3));
        let inputs = noise(3 * network.inputs(), 4);
        let slopes = noise(3 * network.outputs(), 5);
        let mut scratch = Scratch::default();
        let mut gradient = vec![f32::NAN; parameters.len()];
        network.forward(&parameters, &inputs, 3, &mut scratch);
        network.backward(&parameters, &slopes, &mut scratch, &mut gradient);
        let loss = |parameters: &[f32]| -> f64 {
            let outputs =
                inputs.chunks(network.inputs()).flat_map(|x| reference(&network, parameters, x));
            outputs.zip(&slopes).map(|(y, &slope)| y * f64::from(slope)).sum()
        };
        let before = loss(&parameters);
        for range in network.layer_ranges() {
            for index in range.clone().rev().step_by(range.len() / 60 + 1) {
                let old = parameters[index];
                parameters[index] += 1e-6;
                let slope = (loss(&parameters) - before) / f64::from(parameters[index] - old);
                parameters[index] = old;
                let error = (slope - f64::from(gradient[index])).abs();
                assert!(
                    error < 2e-5,
                    "{:?}: parameter {index} is off by {error}",
                    network.layers()
                );
            }
        }
    }
}

#[test]
fn the_fused_step_agrees_with_the_gradient() {
    for network in zoo() {
        let mut parameters = network.init(&mut Pcg64Mcg::new(1));
        let inputs = noise(4 * network.inputs(), 6);
        let batch = Batch { inputs: &inputs, targets: Expected::Classes(&[0, 1, 1, 0]) };
        let mut scratch = Scratch::default();
        let mut gradient = parameters.clone();
        network.gradient(&parameters, batch, &mut scratch, &mut gradient);
        let mut expected = parameters.clone();
        vector::axpy(-0.5, &gradient, &mut expected);
        network.descend(&mut parameters, batch, 0.5, &mut scratch);
        assert_close(&parameters, &expected, 1e-6);
    }
}

#[test]
fn results_ignore_alignment_and_what_the_scratch_did_before() {
    let gradient = |network: &Network, shift: usize, fill: f32, scratch: &mut Scratch| {
        let parameters = [vec![0.0; shift], network.init(&mut Pcg64Mcg::new(1))].concat();
        let inputs: Vec<f32> = noise(2 * network.inputs(), 7).iter().map(|x| x + fill).collect();
        let batch = Batch { inputs: &inputs, targets: Expected::Classes(&[1, 0]) };
        let mut gradient = parameters.clone();
        network.gradient(&parameters[shift..], batch, scratch, &mut gradient[shift..]);
        gradient.split_off(shift)
    };
    let mut used = Scratch::default();
    for (shift, network) in zoo().iter().enumerate() {
        zoo().iter().for_each(|other| drop(gradient(other, 0, f32::NAN, &mut used)));
        let fresh = gradient(network, 0, 0.0, &mut Scratch::default());
        assert_eq!(gradient(network, shift + 1, 0.0, &mut used), fresh);
    }
}

#[test]
fn layers_read_in_any_case_and_print_back() {
    for text in
        ["dense 128", "conv 16 5x5 same", "conv 8 3", "maxpool 2", "maxpool 1x2", "dropout 0.25"]
    {
        assert_eq!(
            format!(" {} ", text.to_uppercase()).parse::<Layer>().unwrap().to_string(),
            text
        );
    }
    let original = network(Shape::image(4, 4, 1), "conv 2 3, relu", 3);
    let copy: Network = serde_json::from_str(&serde_json::to_string(&original).unwrap()).unwrap();
    assert_eq!((copy.layers(), copy.parameter_count()), (original.layers(), 20 + 27));
    assert_eq!(copy.operations(), 8 * 9 + 8 * 3);
}

#[test]
fn bad_layers_are_refused_with_the_cause() {
    for (layers, cause) in [
        ("dens 10", "write it like \"dense 128\""),
        ("dense", "write it like \"dense 128\""),
        ("conv2d 3 3", "write it like \"conv 16 5x5 same\""),
        ("dense 0", "1 or more"),
        ("conv 4 3x", "1 or more"),
        ("dropout", "write it like \"dropout 0.5\""),
        ("dropout 1", "0 or more and under 1"),
        ("dropout nan", "0 or more and under 1"),
        ("flatten", "leave it out"),
        ("lstm 3", "the layers are"),
        ("conv 4 9x9", "does not fit its 8x8 input"),
        ("conv 4 99999999999x99999999999 same", "does not fit"),
        ("dense 4, maxpool 2", "layer 2 (\"maxpool 2\") must come before"),
        ("dense 1000000000", "over the limit"),
        ("conv 18446744073709551615 1", "over the limit"),
        ("dense 100000, dense 100000", "parameters, over the limit"),
    ] {
        let error = try_network(Shape::image(8, 8, 1), layers, 10).unwrap_err().to_string();
        assert!(error.contains(cause), "{layers}: {error}");
    }
}

#[test]
fn losses_match_values_worked_by_hand() {
    let mut slopes = [0.0; 4];
    let loss = loss::cross_entropy(&[0.0, 3f32.ln(), 1000.0, 0.0], &[0, 1], &mut slopes);
    assert_close(&[loss], &[(4f32.ln() + 1000.0) / 2.0], 1e-4);
    assert_close(&slopes, &[-0.375, 0.375, 0.5, -0.5], 1e-6);
    assert_eq!(loss::squared_error(&[1.0, 2.0, 3.0, 4.0], &[1.0, 0.0, 3.0, 8.0], &mut slopes), 5.0);
    assert_eq!(slopes, [0.0, 1.0, 0.0, -2.0]);
    let loss = loss::binary_cross_entropy(&[0.0, -200.0], &[1.0, 0.0], &mut slopes[..2]);
    assert_close(&[loss, slopes[0], slopes[1]], &[2f32.ln() / 2.0, -0.25, 0.0], 1e-6);
}

#[test]
fn lengths_match_values_worked_by_hand() {
    let mut update = [3.0, 4.0];
    assert_eq!(vector::clip(&mut update, 1.0), 5.0);
    assert_close(&update, &[0.6, 0.8], 1e-7);
    assert_close(&[vector::norm(&[3e30, 4e30]) / 1e30], &[5.0], 1e-6);
}

#[test]
fn two_optimiser_steps_match_values_worked_by_hand() {
    // Gradients of 1, then -2, at a rate of 0.1.
    for (kind, expected) in [
        (OptimiserKind::Sgd, 0.1),
        (OptimiserKind::Momentum, -0.1 + 0.11),
        (OptimiserKind::RmsProp, -1.0 + 0.2 / 0.0499f32.sqrt()),
        (OptimiserKind::Adam, -0.1 + 0.1 * (0.11 / 0.19) / (0.004999f32 / 0.001999).sqrt()),
    ] {
        let mut optimiser = Optimiser::new(kind, 0.1, 70);
        let mut parameters = [0.0; 70];
        optimiser.step(&mut parameters, &[1.0; 70]);
        let saved = serde_json::to_string(&optimiser).unwrap();
        serde_json::from_str::<Optimiser>(&saved).unwrap().step(&mut parameters, &[-2.0; 70]);
        assert_close(&parameters, &[expected; 70], 1e-5);
    }
}

#[test]
fn a_dead_units_optimiser_state_reaches_zero() {
    let mut optimiser = Optimiser::new(OptimiserKind::Adam, 0.1, 1);
    optimiser.step(&mut [0.0], &[1.0]);
    (0..70_000).for_each(|_| optimiser.step(&mut [0.0], &[0.0]));
    let state = serde_json::to_value(&optimiser).unwrap();
    assert!(state["means"][0] == 0.0 && state["squares"][0] == 0.0, "{state}");
}

/// Points in a square, classed by whether their coordinates share a sign.
fn quadrants() -> (Dataset, Vec<u32>) {
    let points = noise(2400, 8);
    let labels = points.chunks(2).map(|point| u32::from(point[0] * point[1] > 0.0)).collect();
    (Dataset::from_floats(points, Shape::flat(2), Targets::numbered(labels, 2)), (0..800).collect())
}

#[test]
fn training_learns_the_labels_or_their_flip() {
    let (data, rows) = quadrants();
    let network = network(data.shape(), "dense 16, relu", 2);
    for (objective, accuracy) in
        [(Objective::Targets, 0.9..=1.0), (Objective::FlippedLabels, 0.0..=0.1)]
    {
        let mut rng = Pcg64Mcg::new(1);
        let mut parameters = network.init(&mut rng);
        let training = Training { objective, ..Training::new(60, 16, 0.3) };
        assert_eq!(
            training.train(&network, &mut parameters, &data, &rows, &mut rng).steps,
            60 * 50
        );
        let unseen = Vec::from_iter(800..1200);
        assert!(accuracy.contains(&evaluate(&network, &parameters, &data, &unseen).accuracy()));
    }
}

#[test]
fn weights_come_back_from_a_file_under_pytorchs_names() {
    let input = Shape::image(6, 6, 2);
    let model = network(input, "conv 4 3x3, relu, maxpool 2, dense 5, relu", 3);
    let parameters = model.init(&mut Pcg64Mcg::new(1));
    let weights = Weights::of(&model, &parameters);
    let names: Vec<&str> = weights.tensors.iter().map(|tensor| &*tensor.name).collect();
    assert_eq!(names, ["0.weight", "0.bias", "4.weight", "4.bias", "6.weight", "6.bias"]);
    let bytes = weights.with_metadata("note", "\"é\"").to_bytes();
    let read = Weights::from_bytes(&bytes).unwrap();
    assert_eq!(read.parameters(&model).unwrap(), parameters);
    assert_eq!(read.metadata["note"], "\"é\"");

    let error = |layers, outputs| {
        read.parameters(&network(input, layers, outputs)).unwrap_err().to_string()
    };
    assert!(
        error("conv 5 3x3", 3).contains("has shape [4, 2, 3, 3], but the model needs [5, 2, 3, 3]")
    );
    assert!(error("conv 4 3x3", 3).contains("needs a tensor \"2.weight\""));
    assert!(error("conv 4 3x3, relu, maxpool 2", 5).contains("no layer for tensor \"6.bias\""));
    assert!((0..bytes.len()).all(|len| Weights::from_bytes(&bytes[..len]).is_err()));
    let diverged = Weights::of(&model, &vec![f32::NAN; parameters.len()]);
    assert!(diverged.parameters(&model).unwrap_err().to_string().contains("NaN"));
}

#[test]
fn a_batch_too_large_for_one_pass_has_the_gradient_of_one_pass() {
    let network = network(Shape::flat(2), "dense 50000, tanh", 2);
    let mut parameters = network.init(&mut Pcg64Mcg::new(1));
    let inputs = noise(100, 1);
    let targets = noise(100, 2);
    let batch = Batch { inputs: &inputs, targets: Expected::Values(&targets) };
    let mut scratch = Scratch::default();
    let mut slopes = [0.0; 100];
    let mut expected = parameters.clone();
    let loss =
        batch.targets.loss(network.forward(&parameters, &inputs, 50, &mut scratch), &mut slopes);
    let mut gradient = vec![0.0; parameters.len()];
    network.backward(&parameters, &slopes, &mut scratch, &mut gradient);
    vector::axpy(-1.0, &gradient, &mut expected);
    assert_close(&[network.descend(&mut parameters, batch, 1.0, &mut scratch)], &[loss], 1e-6);
    assert_close(&parameters, &expected, 1e-5);
}

#[cfg(feature = "dfdx")]
#[test]
fn dense_gradients_match_dfdx() {
    use dfdx::nn::builders::{Linear, ReLU, Sigmoid, Tanh};
    type Hidden = (Linear<300, 37>, ReLU, Linear<37, 70>, Tanh, Linear<70, 19>, Sigmoid);
    let theirs = Dfdx::<(Hidden, Linear<19, 4>), 300, 4>::default();
    let ours = network(Shape::flat(300), "dense 37, relu, dense 70, tanh, dense 19, sigmoid", 4);
    let translate = |values: &[f32]| ours.parameters_from(&theirs.tensors(values));
    let parameters = theirs.init(&mut Pcg64Mcg::new(1));
    let inputs = noise(5 * 300, 1);
    let batch = Batch { inputs: &inputs, targets: Expected::Classes(&[0, 3, 1, 1, 2]) };
    let mut scratch = Scratch::default();
    let mut expected = parameters.clone();
    let mut actual = parameters.clone();
    let loss = theirs.gradient(&parameters, batch, &mut scratch, &mut expected);
    assert_close(
        &[ours.gradient(&translate(&parameters), batch, &mut scratch, &mut actual)],
        &[loss],
        1e-6,
    );
    assert_close(&actual, &translate(&expected), 2e-7);
}

#[cfg(feature = "dfdx")]
#[test]
fn the_residual_model_learns_repeats_and_saves() {
    let inputs = noise(64 * 100, 1);
    let labels = inputs.chunks(64).map(|row| vector::argmax(&row[..10]) as u32).collect();
    let data = Dataset::from_floats(inputs, Shape::flat(64), Targets::numbered(labels, 10));
    let model = residual(64, 10).unwrap();
    let rows = Vec::from_iter(0..100);
    let train = || {
        let mut rng = Pcg64Mcg::new(1);
        let mut parameters = model.init(&mut rng);
        Training::new(20, 10, 0.1).train(&*model, &mut parameters, &data, &rows, &mut rng);
        parameters
    };
    let parameters = train();
    assert!(evaluate(&*model, &parameters, &data, &rows).accuracy() > 0.95);
    assert_eq!(std::thread::scope(|scope| scope.spawn(train).join().unwrap()), parameters);
    let saved = Weights::from_bytes(&Weights::of(&*model, &parameters).to_bytes()).unwrap();
    assert_eq!(saved.parameters(&*model).unwrap(), parameters);
    assert!(residual(65, 10).is_err());
}
