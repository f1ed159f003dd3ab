//! A layer as a scenario file writes it.

use std::borrow::Cow;
use std::fmt;
use std::str::FromStr;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Serialize};

use super::Error;

/// Each layer's name, with an example of its use.
const EXAMPLES: [(&str, &str); 7] = [
    ("dense", "dense 128"),
    ("conv", "conv 16 5x5 same"),
    ("maxpool", "maxpool 2"),
    ("relu", "relu"),
    ("sigmoid", "sigmoid"),
    ("tanh", "tanh"),
    ("dropout", "dropout 0.5"),
];

/// The extent of a kernel or a pool.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Window {
    /// `5`: a square on an image, and `1x5` on a single row.
    Side(usize),
    /// `3x5`: rows, then columns.
    Rectangle(usize, usize),
}

impl Window {
    /// Rows and columns, over an input of this height.
    pub(super) fn over(self, height: usize) -> (usize, usize) {
        match self {
            Self::Side(side) if height == 1 => (1, side),
            Self::Side(side) => (side, side),
            Self::Rectangle(rows, columns) => (rows, columns),
        }
    }
}

/// One layer of a [`Network`](super::Network).
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub enum Layer {
    /// `dense 128`: fully connected, with this many units.
    Dense(usize),
    /// `conv 16 5x5 same`: a convolution of stride 1.
    Conv {
        /// Output channels.
        channels: usize,
        /// The kernel's extent.
        kernel: Window,
        /// Whether zeros pad the input so that the output keeps its height and width.
        same: bool,
    },
    /// `maxpool 2`: the largest value of each window; windows do not overlap.
    MaxPool(Window),
    /// `relu`
    Relu,
    /// `sigmoid`
    Sigmoid,
    /// `tanh`
    Tanh,
    /// `dropout 0.5`: in training, zeroes each value with this chance and scales up the rest.
    Dropout(f32),
}

// No text parses to a chance of NaN, and no network accepts one.
impl Eq for Layer {}

impl Layer {
    pub(super) fn is_dropout(&self) -> bool {
        matches!(self, Self::Dropout(_))
    }
}

impl FromStr for Layer {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let lower = text.to_lowercase();
        let words: Vec<&str> = lower.split_whitespace().collect();
        parse(&words).map_err(|cause| Error::Syntax { text: text.to_owned(), cause })
    }
}

fn parse(words: &[&str]) -> Result<Layer, String> {
    let conv = |channels, kernel, same| {
        Ok(Layer::Conv { channels: count(channels)?, kernel: window(kernel)?, same })
    };
    match *words {
        ["dense", units] => Ok(Layer::Dense(count(units)?)),
        ["conv", channels, kernel] | ["conv", channels, kernel, "valid"] => {
            conv(channels, kernel, false)
        }
        ["conv", channels, kernel, "same"] => conv(channels, kernel, true),
        ["maxpool", size] => Ok(Layer::MaxPool(window(size)?)),
        ["relu"] => Ok(Layer::Relu),
        ["sigmoid"] => Ok(Layer::Sigmoid),
        ["tanh"] => Ok(Layer::Tanh),
        ["dropout", word] => Ok(Layer::Dropout(chance(word)?)),
        _ => Err(advice(words.first().copied().unwrap_or_default())),
    }
}

fn advice(name: &str) -> String {
    let name = match name {
        "linear" | "fc" => "dense",
        "pool" => "maxpool",
        "flatten" => return "leave it out, as a dense layer flattens its input".into(),
        "softmax" => return "leave it out, as the output layer and its loss are added".into(),
        name => name,
    };
    match EXAMPLES.iter().find(|(known, _)| strsim::jaro_winkler(known, name) > 0.8) {
        Some((_, example)) => format!("write it like {example:?}"),
        None => format!("the layers are {:?}", EXAMPLES.map(|(_, example)| example)),
    }
}

fn count(word: &str) -> Result<usize, String> {
    let positive = word.parse().ok().filter(|&count| count > 0);
    positive.ok_or_else(|| format!("{word:?} should be a whole number, 1 or more"))
}

fn chance(word: &str) -> Result<f32, String> {
    let chance = word.parse().ok().filter(|chance| (0.0..1.0).contains(chance));
    chance.ok_or_else(|| format!("{word:?} should be a chance, 0 or more and under 1"))
}

fn window(word: &str) -> Result<Window, String> {
    match word.split_once(['x', '×']) {
        Some((rows, columns)) => Ok(Window::Rectangle(count(rows)?, count(columns)?)),
        None => count(word).map(Window::Side),
    }
}

impl fmt::Display for Window {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Side(side) => write!(f, "{side}"),
            Self::Rectangle(rows, columns) => write!(f, "{rows}x{columns}"),
        }
    }
}

impl fmt::Display for Layer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Dense(units) => write!(f, "dense {units}"),
            Self::Conv { channels, kernel, same } => {
                write!(f, "conv {channels} {kernel}{}", if *same { " same" } else { "" })
            }
            Self::MaxPool(window) => write!(f, "maxpool {window}"),
            Self::Relu => f.write_str("relu"),
            Self::Sigmoid => f.write_str("sigmoid"),
            Self::Tanh => f.write_str("tanh"),
            Self::Dropout(chance) => write!(f, "dropout {chance}"),
        }
    }
}

impl TryFrom<String> for Layer {
    type Error = Error;

    fn try_from(text: String) -> Result<Self, Error> {
        text.parse()
    }
}

impl From<Layer> for String {
    fn from(layer: Layer) -> Self {
        layer.to_string()
    }
}

impl JsonSchema for Layer {
    fn schema_name() -> Cow<'static, str> {
        "Layer".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({
            "type": "string",
            "description": "A layer: `dense UNITS`, `conv CHANNELS ROWSxCOLUMNS [same]`, \
                `maxpool SIZE`, `relu`, `sigmoid`, `tanh` or `dropout CHANCE`.",
            "examples": EXAMPLES.map(|(_, example)| example),
        })
    }
}
