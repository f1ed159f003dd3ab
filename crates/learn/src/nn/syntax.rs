//! A layer as a scenario file writes it.

use std::borrow::Cow;
use std::fmt;
use std::str::FromStr;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};

use super::{Error, Layer, Norm, Padding, Sweep, Window};

/// Each layer's name, an example of its use, and what else it can take.
const EXAMPLES: [(&str, &str, &str); 15] = [
    ("dense", "dense 128", ""),
    ("conv", "conv 16 5x5 same", "`same` or `pad 1`, `stride 2` and `nobias`"),
    ("maxpool", "maxpool 2", "`stride 2` and `pad 1`"),
    ("avgpool", "avgpool 2", "`stride 2` and `pad 1`, or `global` in place of a size"),
    ("batchnorm", "batchnorm", "`eps 1e-5` and `momentum 0.1`"),
    ("groupnorm", "groupnorm 2", "`eps 1e-5`"),
    ("relu", "relu", ""),
    ("sigmoid", "sigmoid", ""),
    ("tanh", "tanh", ""),
    ("dropout", "dropout 0.5", ""),
    ("residual", "residual 32", "`stride 2`, `zeropad` and a norm such as `groupnorm 2`"),
    ("branch", "branch", ""),
    ("shortcut", "shortcut", ""),
    ("add", "add", ""),
    ("zeropad", "zeropad 8 8", ""),
];

impl FromStr for Layer {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let lower = text.to_lowercase();
        let words: Vec<&str> = lower.split_whitespace().collect();
        parse(&words).map_err(|cause| Error::Syntax { text: text.to_owned(), cause })
    }
}

fn parse(words: &[&str]) -> Result<Layer, String> {
    let mut options = Options(Vec::new());
    let layer = match *words {
        ["dense", units] => Layer::Dense(count(units)?),
        ["conv", channels, kernel, ref rest @ ..] => Layer::Conv {
            channels: count(channels)?,
            sweep: options.of(rest).sweep(kernel)?,
            bias: !options.flag("nobias"),
        },
        ["maxpool", size, ref rest @ ..] => Layer::MaxPool(options.of(rest).sweep(size)?),
        ["avgpool", "global"] => Layer::GlobalAvgPool,
        ["avgpool", size, ref rest @ ..] => Layer::AvgPool(options.of(rest).sweep(size)?),
        ["batchnorm", ..] | ["groupnorm", _, ..] => Layer::Norm(options.of(words).norm()?),
        ["relu"] => Layer::Relu,
        ["sigmoid"] => Layer::Sigmoid,
        ["tanh"] => Layer::Tanh,
        ["dropout", word] => Layer::Dropout(chance(word)?),
        ["residual", channels, ref rest @ ..] => Layer::Residual {
            channels: count(channels)?,
            stride: options.of(rest).value("stride").map_or(Ok(1), count)?,
            norm: options.norm()?,
            zero_pads: options.flag("zeropad"),
        },
        ["branch"] => Layer::Branch,
        ["shortcut"] => Layer::Shortcut,
        ["add"] => Layer::Add,
        ["zeropad", before, after] => Layer::ZeroPad(whole(before)?, whole(after)?),
        _ => return Err(advice(words.first().copied().unwrap_or_default())),
    };
    match options.0.first() {
        None => Ok(layer),
        Some(word) => Err(format!("{word:?} is out of place; {}", advice(words[0]))),
    }
}

/// The words of a layer that may come in any order, and have not been read yet.
struct Options<'a>(Vec<&'a str>);

impl<'a> Options<'a> {
    fn of(&mut self, words: &[&'a str]) -> &mut Self {
        self.0 = words.to_vec();
        self
    }

    fn flag(&mut self, name: &str) -> bool {
        self.0.iter().position(|word| *word == name).map(|at| self.0.remove(at)).is_some()
    }

    fn value(&mut self, name: &str) -> Option<&'a str> {
        let at = self.0.windows(2).position(|pair| pair[0] == name)?;
        self.0.drain(at..at + 2).next_back()
    }

    fn sweep(&mut self, size: &str) -> Result<Sweep, String> {
        let padding = if self.flag("same") {
            Padding::Same
        } else if self.flag("valid") {
            Padding::None
        } else {
            let border = self.value("pad").map(|word| window(word, whole)).transpose()?;
            border.map_or(Padding::None, Padding::By)
        };
        let stride = self.value("stride").map(|word| window(word, count)).transpose()?;
        Ok(Sweep { window: window(size, count)?, stride, padding })
    }

    fn norm(&mut self) -> Result<Norm, String> {
        let epsilon = self.value("eps").map_or(Ok(Norm::EPSILON), share)?;
        if let Some(groups) = self.value("groupnorm") {
            return Ok(Norm::Group { groups: count(groups)?, epsilon });
        }
        self.flag("batchnorm");
        let momentum = self.value("momentum").map_or(Ok(Norm::MOMENTUM), share)?;
        Ok(Norm::Batch { epsilon, momentum })
    }
}

fn advice(name: &str) -> String {
    let name = match name {
        "linear" | "fc" => "dense",
        "pool" => "maxpool",
        "bn" => "batchnorm",
        "flatten" => return "leave it out, as a dense layer flattens its input".into(),
        "softmax" => return "leave it out, as the output layer and its loss are added".into(),
        name => name,
    };
    let likeness = |known: &str| strsim::jaro_winkler(known, name);
    let nearest = EXAMPLES.iter().max_by(|a, b| likeness(a.0).total_cmp(&likeness(b.0)));
    match nearest.filter(|(known, ..)| likeness(known) > 0.8) {
        Some((_, example, "")) => format!("write it like {example:?}"),
        Some((_, example, options)) => format!("write it like {example:?}; it can take {options}"),
        None => format!("the layers are {:?}", EXAMPLES.map(|(_, example, _)| example)),
    }
}

fn whole(word: &str) -> Result<usize, String> {
    word.parse().map_err(|_| format!("{word:?} should be a whole number"))
}

fn count(word: &str) -> Result<usize, String> {
    let positive = word.parse().ok().filter(|&count| count > 0);
    positive.ok_or_else(|| format!("{word:?} should be a whole number, 1 or more"))
}

fn chance(word: &str) -> Result<f32, String> {
    let chance = word.parse().ok().filter(|chance| (0.0..1.0).contains(chance));
    chance.ok_or_else(|| format!("{word:?} should be a chance, 0 or more and under 1"))
}

fn share(word: &str) -> Result<f32, String> {
    let share = word.parse().ok().filter(|&share| share > 0.0 && share <= 1.0);
    share.ok_or_else(|| format!("{word:?} should be over 0 and at most 1"))
}

fn window(word: &str, side: fn(&str) -> Result<usize, String>) -> Result<Window, String> {
    match word.split_once(['x', '×']) {
        Some((rows, columns)) => Ok(Window::Rectangle(side(rows)?, side(columns)?)),
        None => side(word).map(Window::Side),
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

impl fmt::Display for Sweep {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.window)?;
        if let Some(stride) = self.stride {
            write!(f, " stride {stride}")?;
        }
        match self.padding {
            Padding::None => Ok(()),
            Padding::Same => f.write_str(" same"),
            Padding::By(border) => write!(f, " pad {border}"),
        }
    }
}

impl fmt::Display for Norm {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::Batch { momentum: Self::MOMENTUM, .. } => f.write_str("batchnorm"),
            Self::Batch { momentum, .. } => write!(f, "batchnorm momentum {momentum}"),
            Self::Group { groups, .. } => write!(f, "groupnorm {groups}"),
        }?;
        match self.epsilon() {
            Self::EPSILON => Ok(()),
            epsilon => write!(f, " eps {epsilon}"),
        }
    }
}

impl fmt::Display for Layer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::Dense(units) => write!(f, "dense {units}"),
            Self::Conv { channels, sweep, bias } => {
                write!(f, "conv {channels} {sweep}{}", if bias { "" } else { " nobias" })
            }
            Self::MaxPool(sweep) => write!(f, "maxpool {sweep}"),
            Self::AvgPool(sweep) => write!(f, "avgpool {sweep}"),
            Self::GlobalAvgPool => f.write_str("avgpool global"),
            Self::Norm(norm) => write!(f, "{norm}"),
            Self::Relu => f.write_str("relu"),
            Self::Sigmoid => f.write_str("sigmoid"),
            Self::Tanh => f.write_str("tanh"),
            Self::Dropout(chance) => write!(f, "dropout {chance}"),
            Self::Residual { channels, stride, norm, zero_pads } => {
                write!(f, "residual {channels}")?;
                if stride > 1 {
                    write!(f, " stride {stride}")?;
                }
                if zero_pads {
                    f.write_str(" zeropad")?;
                }
                if norm == Norm::BATCH { Ok(()) } else { write!(f, " {norm}") }
            }
            Self::Branch => f.write_str("branch"),
            Self::Shortcut => f.write_str("shortcut"),
            Self::Add => f.write_str("add"),
            Self::ZeroPad(before, after) => write!(f, "zeropad {before} {after}"),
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
                `maxpool SIZE`, `avgpool SIZE`, `batchnorm`, `groupnorm GROUPS`, \
                `residual CHANNELS`, `relu`, `sigmoid`, `tanh` or `dropout CHANCE`. \
                The page on models has the rest.",
            "examples": EXAMPLES.map(|(_, example, _)| example),
        })
    }
}
