//! The layers that a network can have.

use serde::{Deserialize, Serialize};

/// The extent of a kernel, a pool, a stride or a padding.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Window {
    /// `5`: a square on an image, and the width alone on a single row.
    Side(usize),
    /// `3x5`: rows, then columns.
    Rectangle(usize, usize),
}

impl Window {
    /// Rows and columns, over an input of this height. A single row has `on_a_row` rows.
    pub(super) fn over(self, height: usize, on_a_row: usize) -> (usize, usize) {
        match self {
            Self::Side(side) if height == 1 => (on_a_row, side),
            Self::Side(side) => (side, side),
            Self::Rectangle(rows, columns) => (rows, columns),
        }
    }
}

/// The border around a layer's input.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Padding {
    /// No border.
    None,
    /// `same`: enough to keep the height and width at a stride of 1.
    Same,
    /// `pad 1`: this much on every side.
    By(Window),
}

/// How a window moves over an image.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Sweep {
    /// The window's extent.
    pub window: Window,
    /// How far it moves. If this is not given, a kernel moves by 1 and a pool by its extent.
    pub stride: Option<Window>,
    /// How far it overhangs.
    pub padding: Padding,
}

/// A normalisation, followed by a learned scale and shift for each channel.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Norm {
    /// `batchnorm`: each channel over the batch (Ioffe and Szegedy 2015).
    Batch {
        /// What is added to a variance.
        epsilon: f32,
        /// The share of the running statistics that each batch replaces.
        momentum: f32,
    },
    /// `groupnorm 2`: each group of channels within a sample (Wu and He 2018).
    Group {
        /// How many groups the channels fall into.
        groups: usize,
        /// What is added to a variance.
        epsilon: f32,
    },
}

impl Norm {
    pub(super) const EPSILON: f32 = 1e-5;
    pub(super) const MOMENTUM: f32 = 0.1;
    /// Batch norm with PyTorch's defaults.
    pub const BATCH: Self = Self::Batch { epsilon: Self::EPSILON, momentum: Self::MOMENTUM };

    pub(super) fn epsilon(self) -> f32 {
        let (Self::Batch { epsilon, .. } | Self::Group { epsilon, .. }) = self;
        epsilon
    }
}

/// One layer of a [`Network`](super::Network).
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub enum Layer {
    /// `dense 128`: fully connected, with this many units.
    Dense(usize),
    /// `conv 16 5x5 same`: a convolution.
    Conv {
        /// Output channels.
        channels: usize,
        /// The kernel's extent and movement.
        sweep: Sweep,
        /// Whether each channel has a bias.
        bias: bool,
    },
    /// `maxpool 2`: the largest value of each window.
    MaxPool(Sweep),
    /// `avgpool 2`: the mean of each window, in which padding counts as zeros.
    AvgPool(Sweep),
    /// `avgpool global`: the mean of each channel.
    GlobalAvgPool,
    /// `batchnorm` or `groupnorm 2`
    Norm(Norm),
    /// `relu`
    Relu,
    /// `sigmoid`
    Sigmoid,
    /// `tanh`
    Tanh,
    /// `dropout 0.5`: in training, zeroes each value with this chance and scales up the rest.
    Dropout(f32),
    /// `residual 32 stride 2`: the basic block of a ResNet (He et al. 2016).
    Residual {
        /// Output channels.
        channels: usize,
        /// The first convolution's stride.
        stride: usize,
        /// What follows each convolution.
        norm: Norm,
        /// Whether a shortcut that changes shape pads with zeros, in place of a 1x1 convolution.
        zero_pads: bool,
    },
    /// `branch`: opens a residual block, whose main path follows.
    Branch,
    /// `shortcut`: the layers up to `add` start again from the block's input.
    Shortcut,
    /// `add`: closes a block, with the sum of its main path and its shortcut.
    Add,
    /// `zeropad 8 8`: this many channels of zeros before and after the input's.
    ZeroPad(usize, usize),
}

// No text parses to NaN, and no network accepts one.
impl Eq for Layer {}

impl Layer {
    pub(super) fn is_dropout(&self) -> bool {
        matches!(self, Self::Dropout(_))
    }

    /// Whether it acts differently while a model trains.
    pub(super) fn needs_training(&self) -> bool {
        matches!(
            self,
            Self::Dropout(_)
                | Self::Norm(Norm::Batch { .. })
                | Self::Residual { norm: Norm::Batch { .. }, .. }
        )
    }

    /// Whether it takes an image.
    pub(super) fn is_spatial(&self) -> bool {
        matches!(
            self,
            Self::Conv { .. }
                | Self::MaxPool(_)
                | Self::AvgPool(_)
                | Self::GlobalAvgPool
                | Self::Residual { .. }
                | Self::ZeroPad(..)
        )
    }

    /// The plain layers that this stands for on an input of `inputs` channels. Each has its path
    /// within the layer, as in torchvision's `BasicBlock`.
    pub(super) fn parts(self, inputs: usize) -> Vec<(&'static str, Self)> {
        let Self::Residual { channels, stride, norm, zero_pads } = self else {
            return vec![("", self)];
        };
        let sweep = |side, stride| Sweep {
            window: Window::Rectangle(side, side),
            stride: Some(Window::Side(stride)),
            padding: Padding::Same,
        };
        let conv = |side, stride| Self::Conv { channels, sweep: sweep(side, stride), bias: false };
        let mut parts = vec![
            ("", Self::Branch),
            (".conv1", conv(3, stride)),
            (".bn1", Self::Norm(norm)),
            ("", Self::Relu),
            (".conv2", conv(3, 1)),
            (".bn2", Self::Norm(norm)),
        ];
        if stride > 1 || channels != inputs {
            let added = channels.saturating_sub(inputs);
            parts.push(("", Self::Shortcut));
            parts.extend(if zero_pads {
                let padding = Self::ZeroPad(added / 2, added.div_ceil(2));
                [("", Self::AvgPool(sweep(1, stride))), ("", padding)]
            } else {
                [(".downsample.0", conv(1, stride)), (".downsample.1", Self::Norm(norm))]
            });
        }
        parts.extend([("", Self::Add), ("", Self::Relu)]);
        parts
    }
}
