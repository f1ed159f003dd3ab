//! Training and scoring against cases worked by hand.

use std::cell::RefCell;

use edgetwin_learn::data::{Dataset, Targets};
use edgetwin_learn::nn::*;
use rand_pcg::Pcg64Mcg;

fn network(inputs: usize, layers: &[Layer], outputs: usize) -> Network {
    Network::new(Shape::flat(inputs), layers, outputs).unwrap()
}

/// Rows that all have x = 1, with these targets.
fn at_one(targets: &[f32]) -> Dataset {
    Dataset::from_floats(vec![1.0; targets.len()], Shape::flat(1), Targets::Real(targets.to_vec()))
}

/// Trains y = w x + b on all the rows, and returns how far it moved.
fn fit_line(training: Training, start: [f32; 2], targets: &[f32]) -> (Vec<f32>, Trained) {
    let rows = Vec::from_iter(0..targets.len() as u32);
    let line = network(1, &[], 1);
    let rng = &mut Pcg64Mcg::new(1);
    let mut delta = vec![9.0; 5];
    let trained = training.delta(&line, &start, &at_one(targets), &rows, rng, &mut delta);
    (delta, trained)
}

/// With one row whose target is 2, the loss has slope 2 (w + b - 2) in both parameters.
#[track_caller]
fn assert_moves(training: Training, start: [f32; 2], expected: [f32; 2]) {
    let (delta, _) = fit_line(training, start, &[2.0]);
    let close = delta.iter().zip(expected).all(|(a, b)| (a - b).abs() < 1e-6);
    assert!(close && delta.len() == 2, "{delta:?}, not {expected:?}");
}

#[test]
fn momentum_carries_the_first_slope_into_the_second_step() {
    // The slopes are -4, then -2.4.
    for (optimiser, momentum, carried) in [
        (OptimiserKind::Sgd, 0.0, 0.0),
        (OptimiserKind::Sgd, 0.5, 0.2),
        (OptimiserKind::Momentum, 0.5, 0.2),
        (OptimiserKind::Momentum, 0.0, 0.36),
    ] {
        let training = Training { optimiser, momentum, ..Training::new(2, 1, 0.1) };
        assert_moves(training, [0.0; 2], [0.4 + 0.24 + carried; 2]);
    }
}

#[test]
fn weight_decay_shrinks_a_line_that_already_fits() {
    // The slopes are (1, 0), then (-0.2 + 0.95, -0.2).
    let training = |epochs| Training { weight_decay: 0.5, ..Training::new(epochs, 1, 0.1) };
    assert_moves(training(1), [2.0, 0.0], [-0.1, 0.0]);
    assert_moves(training(2), [2.0, 0.0], [-0.175, 0.02]);
}

#[test]
fn a_gradient_is_clipped_then_decayed_then_corrected() {
    // At (4, 0) the slope (4, 4) is clipped to (1, 1), decays to (3, 1), and is then doubled.
    let double = |gradient: &mut [f32], _: &[f32]| vector::scale(gradient, 2.0);
    for optimiser in [OptimiserKind::Sgd, OptimiserKind::Momentum] {
        let training = Training {
            optimiser,
            clip: Some(2f32.sqrt()),
            weight_decay: 0.5,
            correction: Some(&double),
            ..Training::new(1, 1, 0.1)
        };
        assert_moves(training, [4.0, 0.0], [-0.6, -0.2]);
    }
}

#[test]
fn a_correction_sees_the_parameters_of_each_step() {
    let pull_and_push = |gradient: &mut [f32], parameters: &[f32]| {
        vector::axpy(1.0, parameters, gradient);
        gradient[0] += 1.0;
    };
    for (epochs, expected) in [(1, [0.3, 0.4]), (2, [0.3 + 0.13, 0.4 + 0.22])] {
        let correction: Option<Correction> = Some(&pull_and_push);
        assert_moves(Training { correction, ..Training::new(epochs, 1, 0.1) }, [0.0; 2], expected);
    }
}

#[test]
fn steps_and_rows_are_counted_before_the_work() {
    for (steps, rows, expected) in [
        (None, 10, (6, 20)),
        (Some(7), 10, (7, 24)),
        (Some(2), 10, (2, 8)),
        (Some(3), 10, (3, 10)),
        (Some(5), 3, (5, 15)),
        (Some(0), 3, (0, 0)),
        (Some(5), 0, (0, 0)),
    ] {
        let training = Training { steps, ..Training::new(2, 4, 0.1) };
        assert_eq!((training.step_count(rows), training.rows_visited(rows)), expected);
        assert_eq!(fit_line(training, [0.0; 2], &vec![1.0; rows]).1.steps, expected.0);
    }
}

#[test]
fn steps_go_through_shuffled_passes_and_the_loss_covers_the_last() {
    // The line never moves from 0, so each slope is -2 times its row's target.
    let seen = RefCell::new(Vec::new());
    let note = |gradient: &mut [f32], _: &[f32]| seen.borrow_mut().push(gradient[0] / -2.0);
    let training =
        Training { steps: Some(43), correction: Some(&note), ..Training::new(1, 1, 0.0) };
    let targets: Vec<f32> = (1..=20).map(|target| target as f32).collect();
    let (_, trained) = fit_line(training, [0.0; 2], &targets);
    let mut seen = seen.take();
    assert_ne!(seen[..20], seen[20..40]);
    for pass in seen.chunks_exact_mut(20) {
        pass.sort_by(f32::total_cmp);
        assert_eq!(pass, targets);
    }
    let mean = seen[40..].iter().map(|target| target * target).sum::<f32>() / 3.0;
    assert!((trained.loss - mean).abs() < 1e-3, "{}, not {mean}", trained.loss);
}

#[test]
fn the_gradient_is_the_mean_over_the_rows() {
    let line = network(1, &[], 1);
    let data = at_one(&[1.0, 100.0, 3.0]);
    let rng = &mut Pcg64Mcg::new(1);
    let mut slopes = [9.0; 2];
    for (objective, slope) in [(Objective::Targets, -4.0), (Objective::FlippedLabels, 4.0)] {
        assert_eq!(gradient(&line, &[0.0; 2], &data, &[0, 2], objective, rng, &mut slopes), 5.0);
        assert_eq!(slopes, [slope; 2]);
    }
}

#[test]
fn evaluations_count_each_class_and_add_up() {
    // The model answers class 0 for a positive x, and class 1 for a negative one.
    let model = network(1, &[], 3);
    let parameters = [1.0, -1.0, 0.0, 0.0, 0.0, 0.0];
    let targets = Targets::numbered(vec![0, 0, 1, 2], 3);
    let data = Dataset::from_floats(vec![1.0, -1.0, -1.0, 1.0], Shape::flat(1), targets);
    let mut total = Evaluation::default();
    total += &evaluate(&model, &parameters, &data, &[2, 0]);
    assert_eq!(total.by_class(), [Some(1.0), Some(1.0), None]);
    total += &evaluate(&model, &parameters, &data, &[1, 3]);
    assert_eq!(total.by_class(), [Some(0.5), Some(1.0), Some(0.0)]);
    assert_eq!((total.rows(), total.accuracy()), (4, 0.5));

    let regression = evaluate(&network(1, &[], 1), &[0.5, 0.0], &at_one(&[2.0]), &[0]);
    assert_eq!((regression.loss(), regression.by_class()), (2.25, Vec::new()));
}

#[test]
fn dropout_zeroes_its_share_and_scales_the_rest_in_training_only() {
    // Each of 4,000 hidden units is 1, and the output is their sum. Its target is 0.
    const UNITS: usize = 4000;
    let model = network(1, &[Layer::Dense(UNITS), Layer::Dropout(0.75)], 1);
    let parameters = [vec![0.0; UNITS], vec![1.0; 2 * UNITS], vec![0.0]].concat();
    let data = at_one(&[0.0]);
    let slopes = |seed| {
        let mut slopes = vec![0.0; parameters.len()];
        let rng = &mut Pcg64Mcg::new(seed);
        gradient(&model, &parameters, &data, &[0], Objective::Targets, rng, &mut slopes);
        slopes
    };
    let first = slopes(1);
    let hidden_biases = &first[UNITS..2 * UNITS];
    let kept = hidden_biases.iter().filter(|&&slope| slope != 0.0).count();
    assert!((850..1150).contains(&kept), "{kept} is over five deviations from 1,000");
    let output = 4.0 * kept as f32;
    assert!(hidden_biases.iter().all(|&slope| slope == 0.0 || slope == 2.0 * output * 4.0));
    assert_eq!(hidden_biases, &first[2 * UNITS..3 * UNITS], "both passes use one mask");

    assert_ne!(slopes(3), first);
    assert_eq!(predict(&model, &parameters, &data, &[0]), [UNITS as f32]);
    assert_eq!(slopes(1), first);
    assert_eq!(std::thread::scope(|scope| scope.spawn(|| slopes(1)).join().unwrap()), first);
}

#[test]
fn each_plain_step_draws_a_new_mask() {
    // A weight moves only in a step that keeps its input. Forty steps all but surely keep each.
    let model = network(200, &[Layer::Dropout(0.5)], 1);
    let data = Dataset::from_floats(vec![1.0; 200], Shape::flat(200), Targets::Real(vec![1.0]));
    let unmoved = |epochs| {
        let mut parameters = vec![0.0; 201];
        let training = Training::new(epochs, 1, 1e-5);
        training.train(&model, &mut parameters, &data, &[0], &mut Pcg64Mcg::new(1));
        parameters.iter().filter(|&&weight| weight == 0.0).count()
    };
    assert!((60..140).contains(&unmoved(1)));
    assert_eq!(unmoved(40), 0);
}

#[test]
fn dropout_takes_an_index_in_the_saved_names_and_other_learners_refuse_it() {
    let layers = [Layer::Dense(3), Layer::Dropout(0.5)];
    let tensors = network(2, &layers, 1).tensors(&[0.0; 13]);
    let names: Vec<&str> = tensors.iter().map(|tensor| &*tensor.name).collect();
    assert_eq!(names, ["0.weight", "0.bias", "2.weight", "2.bias"]);
    let error = Network::without_dropout(Shape::flat(2), &layers, 1).unwrap_err().to_string();
    assert!(error.starts_with("layer 2 (\"dropout 0.5\") is for supervised training"), "{error}");
}

/// Batch norm on one feature, then a line: the scale, shift, weight, bias, mean and variance.
fn normalised_line() -> (Network, Dataset) {
    let inputs = vec![1001.0, 1002.0, 1006.0];
    let data = Dataset::from_floats(inputs, Shape::flat(1), Targets::Real(vec![1.0, 0.0, 5.0]));
    (network(1, &[Layer::Norm(Norm::BATCH)], 1), data)
}

#[test]
fn running_statistics_follow_the_batches_whatever_the_optimiser_does() {
    let (model, data) = normalised_line();
    let start = [1.0, 0.0, 0.5, 0.0, 0.0, 1.0];
    let push = |gradient: &mut [f32], _: &[f32]| gradient.fill(100.0);
    let plain = Training::new(2, 3, 0.1);
    // The batch's mean is 1003 and its unbiased variance 7. Two steps go 19% of the way.
    for (training, share) in [
        (plain, 0.19),
        (Training::new(1, 3, 0.1), 0.1),
        (Training { momentum: 0.9, weight_decay: 0.5, clip: Some(1e-3), ..plain }, 0.19),
        (Training { optimiser: OptimiserKind::Adam, correction: Some(&push), ..plain }, 0.19),
    ] {
        let mut delta = Vec::new();
        training.delta(&model, &start, &data, &[0, 1, 2], &mut Pcg64Mcg::new(1), &mut delta);
        let errors = [delta[4] / 1003.0 - share, delta[5] / 6.0 - share];
        assert!(errors.iter().all(|error| error.abs() < 1e-6) && delta[0] != 0.0, "{delta:?}");
    }
    let mut slopes = [1.0; 6];
    gradient(
        &model,
        &start,
        &data,
        &[0, 1],
        Objective::Targets,
        &mut Pcg64Mcg::new(1),
        &mut slopes,
    );
    assert_eq!(slopes[4..], [0.0; 2]);
}

#[test]
fn a_lone_row_leaves_the_variance_alone_and_a_negative_variance_is_read_as_zero() {
    let (model, data) = normalised_line();
    let mut parameters = [1.0, 0.0, 1.0, 0.0, 1000.0, -3.0];
    let output = predict(&model, &parameters, &data, &[0])[0];
    assert!((output - 1e-5f32.powf(-0.5)).abs() < 1e-3, "{output}");
    Training::new(1, 1, 0.1).train(&model, &mut parameters, &data, &[0], &mut Pcg64Mcg::new(1));
    assert_eq!(parameters[4..], [1000.1, -3.0]);
}
