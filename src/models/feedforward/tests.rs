//! Tests of whole networks. The Python tests compare them with the NumPy reference.

use crate::kernels::nn::activation::Activation;
use crate::kernels::nn::loss::Loss;
use crate::models::feedforward::layers::Layer;
use crate::models::feedforward::layers::convolution::Convolution;
use crate::models::feedforward::layers::dense::Dense;
use crate::models::feedforward::layers::dropout::Dropout;
use crate::models::feedforward::layers::pooling::{Pooling, PoolingMode};
use crate::models::feedforward::layers::window::Window;
use crate::models::feedforward::network::Network;
use crate::models::feedforward::predict::predict;
use crate::models::feedforward::training::epoch::{EpochInputs, EpochTotals, Targets};
use crate::models::feedforward::training::optimizer::{Optimizer, UpdateRule};
use crate::models::feedforward::training::trainer::{TrainedState, Trainer};
use crate::parallel::Executor;
use crate::random::RandomStream;
use crate::storage::input_matrix::InputMatrix;
use crate::storage::matrix::{Matrix, MatrixView};

const CLASS_COUNT: usize = 3;

fn sample_values(key: usize, count: usize) -> Vec<f64> {
    RandomStream::new(0, key as u64).sample_floats(count)
}

fn create_dense(
    input_size: usize,
    unit_count: usize,
    activation: Activation,
) -> Layer<'static, f64> {
    let weights: Vec<f64> = sample_values(input_size, input_size * unit_count)
        .iter()
        .map(|value| value / 4.0)
        .collect();
    let weights = MatrixView::new(&weights, input_size, unit_count);
    Layer::Dense(Dense::new(weights, &sample_values(1, unit_count), activation).unwrap())
}

/// Creates a 3 x 3 convolution whose output has the height and width of its input.
fn create_convolution(image_shape: [usize; 3], filter_count: usize) -> Layer<'static, f64> {
    let window = Window { image_shape, size: [3, 3], stride: [1, 1], padding: [[1; 2]; 2] };
    let tap_count = 9 * image_shape[2];
    let weights = sample_values(tap_count, tap_count * filter_count);
    let weights = MatrixView::new(&weights, tap_count, filter_count);
    let biases = sample_values(1, filter_count);
    Layer::Convolution(Convolution::new(window, weights, &biases, Activation::Softsign).unwrap())
}

fn create_pooling(image_shape: [usize; 3], mode: PoolingMode) -> Layer<'static, f64> {
    Layer::Pooling(Pooling::new(image_shape, [2, 2], mode).unwrap())
}

fn create_mlp(input_size: usize) -> Network<'static, f64> {
    let hidden_layer = create_dense(input_size, 20, Activation::Tanh);
    Network::new(vec![hidden_layer, create_dense(20, CLASS_COUNT, Activation::Softmax)]).unwrap()
}

/// Has every layer kind, and convolutions with and without fused pooling.
fn create_convnet() -> Network<'static, f64> {
    Network::new(vec![
        create_convolution([8, 8, 1], 3),
        create_pooling([8, 8, 3], PoolingMode::Average),
        create_convolution([4, 4, 3], 5),
        create_pooling([4, 4, 5], PoolingMode::Max),
        Layer::Dropout(Dropout::new(0.25, 20)),
        create_dense(20, CLASS_COUNT, Activation::Softmax),
    ])
    .unwrap()
}

struct EpochConfig {
    rule: UpdateRule,
    sample_count: usize,
    batch_size: usize,
    thread_count: usize,
}

fn train_epoch(network: Network<f64>, config: &EpochConfig) -> (TrainedState<f64>, EpochTotals) {
    let input_size = network.layers()[0].input_size();
    let inputs = sample_values(2, config.sample_count * input_size);
    let order: Vec<i64> = (0..config.sample_count as i64).rev().collect();
    let labels: Vec<i64> = order.iter().map(|index| index % CLASS_COUNT as i64).collect();
    let epoch = EpochInputs {
        inputs: InputMatrix::Dense(MatrixView::new(&inputs, config.sample_count, input_size)),
        targets: Targets::Labels(&labels),
        sample_weights: None,
        normalize_per_batch: false,
        order: &order,
        batch_size: config.batch_size,
        loss: Loss::CrossEntropy,
        alpha: 0.01,
        dropout_seed: 0,
    };
    let optimizer = Optimizer::new(config.rule, 0.01, 0);
    let mut trainer = Trainer::new(network, optimizer, &[], &[]).unwrap();
    let totals = Executor::run_uninterrupted(config.thread_count, |executor| {
        trainer.train_epoch(executor, &epoch).unwrap()
    });
    (trainer.into_state(), totals)
}

/// Checks the first weight and the first bias of each layer against central differences.
fn check_gradient(create_network: impl Fn() -> Network<'static, f64>, batch_size: usize) {
    const PERTURBATION: f64 = 1e-6;
    let sample_count = batch_size + 3;
    let config = EpochConfig {
        rule: UpdateRule::AccumulateGradient,
        sample_count,
        batch_size,
        thread_count: 1,
    };
    let (state, _) = train_epoch(create_network(), &config);
    for (index, gradient) in state.first_moments.iter().enumerate() {
        for row in [0, gradient.row_count() - 1] {
            let compute_loss = |change: f64| {
                let mut network = create_network();
                let (_, weights) = network.enumerate_weights_mut().nth(index).unwrap();
                weights.row_mut(row)[0] += change;
                train_epoch(network, &config).1.get_mean_loss()
            };
            let difference = compute_loss(PERTURBATION) - compute_loss(-PERTURBATION);
            let expected = difference / (2.0 * PERTURBATION);
            let actual = gradient.row(row)[0] / sample_count as f64;
            assert!((actual - expected).abs() < 1e-7, "layer {index}: {actual} != {expected}");
        }
    }
}

#[test]
fn online_gradient_matches_finite_differences() {
    check_gradient(|| create_mlp(7), 1);
}

#[test]
fn minibatch_gradient_matches_finite_differences() {
    // These shapes select the direct gradient, partial gradients and split-K.
    for (input_size, batch_size) in [(7, 8), (7, 100), (300, 8)] {
        check_gradient(|| create_mlp(input_size), batch_size);
    }
}

#[test]
fn convnet_gradient_matches_finite_differences() {
    check_gradient(create_convnet, 4);
}

#[test]
fn training_is_identical_for_every_thread_count() {
    let rule = UpdateRule::Adam { beta_1: 0.9, beta_2: 0.999, epsilon: 1e-8 };
    for create_network in [|| create_mlp(300), create_convnet] {
        let [serial, parallel] = [1, 3].map(|thread_count| {
            let config = EpochConfig { rule, sample_count: 300, batch_size: 140, thread_count };
            let (state, totals) = train_epoch(create_network(), &config);
            (state.weights.into_iter().map(Matrix::into_vec).collect::<Vec<_>>(), totals)
        });
        assert_eq!(serial, parallel);
    }
}

#[test]
fn predict_matches_scalar_sums_with_copied_and_borrowed_weights() {
    let weights = sample_values(0, 9 * 3);
    let weights = MatrixView::new(&weights, 9, 3);
    let biases = sample_values(1, 3);
    let inputs = sample_values(2, 5 * 9);
    let inputs = MatrixView::new(&inputs, 5, 9);
    let copied = Dense::new(weights, &biases, Activation::Relu);
    let borrowed = Dense::with_borrowed_weights(weights, &biases, Activation::Relu);
    for dense in [copied, borrowed] {
        let network = Network::new(vec![Layer::Dense(dense.unwrap())]).unwrap();
        let outputs = Executor::run_uninterrupted(1, |executor| {
            predict(executor, &network, InputMatrix::Dense(inputs)).unwrap()
        });
        for (row, outputs) in inputs.iter_rows().zip(outputs.chunks(3)) {
            for (unit, output) in outputs.iter().enumerate() {
                let sum: f64 = row.iter().zip(weights.iter_rows()).map(|(x, w)| x * w[unit]).sum();
                assert!((output - (sum + biases[unit]).max(0.0)).abs() < 1e-12);
            }
        }
    }
}

#[test]
fn predict_rejects_dropout_layer() {
    let inputs = InputMatrix::Dense(MatrixView::new(&[0.0; 64], 1, 64));
    let result =
        Executor::run_uninterrupted(1, |executor| predict(executor, &create_convnet(), inputs));
    assert!(result.unwrap_err().to_string().contains("is a dropout layer"));
}
