//! The combinations of values that `--vary` asks for.

use edgetwin_agents::scenario::PythonName;

use crate::Error;
use crate::overrides::key_parts;

const MOST_SETTINGS: usize = 10_000;

/// One varied key.
pub(super) struct Dimension {
    pub key: String,
    pub values: Vec<String>,
    /// What tables and figures call each value.
    names: Vec<String>,
}

/// Every combination of the dimensions' values. Each is a *setting*, numbered with the last
/// dimension changing fastest.
pub(super) struct Grid {
    pub dimensions: Vec<Dimension>,
    /// The dimension, and the value in it, that tests are made against.
    reference: (usize, usize),
}

impl Grid {
    pub fn new(vary: &[String], baseline: Option<&str>) -> Result<Self, Error> {
        let mut grid = Grid { dimensions: Vec::new(), reference: (0, 0) };
        for text in vary {
            let refuse = |why: &str| Err(Error::input(format!("--vary {text}: {why}")));
            let Some((key, values)) = text.split_once('=') else {
                return refuse("write KEY=A,B, such as federation.mode=sync,async");
            };
            let key = tidy(key);
            let values = split(values);
            if key == "seed" {
                return refuse("use --seeds N, and --seed for the first");
            } else if grid.dimensions.iter().any(|known| known.key == key) {
                return refuse("this key is varied twice; list all its values in one --vary");
            } else if values.iter().any(String::is_empty) {
                return refuse("a value is empty");
            } else if grid.settings() * values.len() > MOST_SETTINGS {
                return refuse(&format!("a sweep has at most {MOST_SETTINGS} settings"));
            } else if (1..values.len()).any(|index| values[..index].contains(&values[index])) {
                return refuse("a value is listed twice");
            }
            grid.dimensions.push(Dimension { key, names: names(&values), values });
        }
        let first = grid.dimensions.iter().position(|dimension| dimension.values.len() > 1);
        grid.reference = match baseline {
            None => (first.unwrap_or(0), 0),
            Some(text) => grid.find(text).ok_or_else(|| {
                Error::input(format!("--baseline {text}: give a KEY=VALUE that --vary lists"))
            })?,
        };
        Ok(grid)
    }

    fn find(&self, text: &str) -> Option<(usize, usize)> {
        let (key, value) = text.split_once('=')?;
        let dimension = self.dimensions.iter().position(|known| known.key == tidy(key))?;
        let values = &self.dimensions[dimension].values;
        Some((dimension, values.iter().position(|known| known == value.trim())?))
    }

    pub fn settings(&self) -> usize {
        self.stride(0)
    }

    /// How many settings the dimensions from `first` on make.
    fn stride(&self, first: usize) -> usize {
        self.dimensions.iter().skip(first).map(|dimension| dimension.values.len()).product()
    }

    /// Which of `dimension`'s values `setting` has.
    pub fn choice(&self, setting: usize, dimension: usize) -> usize {
        setting / self.stride(dimension + 1) % self.dimensions[dimension].values.len()
    }

    /// The setting that is like `setting`, but with another choice in one dimension.
    pub fn with_choice(&self, setting: usize, dimension: usize, choice: usize) -> usize {
        let stride = self.stride(dimension + 1);
        setting - self.choice(setting, dimension) * stride + choice * stride
    }

    pub fn keys(&self) -> impl Iterator<Item = &str> {
        self.dimensions.iter().map(|dimension| dimension.key.as_str())
    }

    pub fn values(&self, setting: usize) -> impl Iterator<Item = &str> {
        let dimensions = self.dimensions.iter().enumerate();
        dimensions.map(move |(index, dimension)| &*dimension.names[self.choice(setting, index)])
    }

    /// The setting as `KEY=VALUE` overrides.
    pub fn overrides(&self, setting: usize) -> impl Iterator<Item = String> {
        self.dimensions.iter().enumerate().map(move |(index, Dimension { key, values, .. })| {
            format!("{key}={}", values[self.choice(setting, index)])
        })
    }

    /// The setting's name in a legend, leaving out one dimension if asked.
    pub fn label(&self, setting: usize, without: Option<usize>) -> String {
        let values = self.values(setting).enumerate().filter(|(index, _)| Some(*index) != without);
        let parts = values.map(|(index, value)| {
            let key = &self.dimensions[index].key;
            let mut others = self.dimensions.iter().filter(|other| other.key != *key);
            let short = last_part(key);
            let ambiguous = others.clone().any(|other| last_part(&other.key) == short);
            // A word speaks for itself, unless another key has it too. A number needs its key.
            let word = value.starts_with(char::is_alphabetic) && value.parse::<bool>().is_err();
            match word && !others.any(|other| other.values.iter().any(|theirs| theirs == value)) {
                true => value.to_owned(),
                false => format!("{} {value}", if ambiguous { key } else { short }),
            }
        });
        parts.collect::<Vec<_>>().join(", ")
    }

    /// The setting that `setting` is tested against, unless it is a baseline itself.
    pub fn baseline(&self, setting: usize) -> Option<usize> {
        let (dimension, choice) = self.reference;
        self.dimensions.get(dimension)?;
        Some(self.with_choice(setting, dimension, choice)).filter(|&other| other != setting)
    }

    /// What the baselines have in common, as `KEY=VALUE`.
    pub fn baseline_name(&self) -> String {
        let (dimension, choice) = self.reference;
        let name = |Dimension { key, names, .. }: &Dimension| format!("{key}={}", names[choice]);
        self.dimensions.get(dimension).map(name).unwrap_or_default()
    }
}

/// Each value as it was written. An object that Python has handed over goes by its own name, and
/// by its place too if another has that name.
fn names(values: &[String]) -> Vec<String> {
    let objects: Vec<_> = (values.iter())
        .map(|value| value.trim_matches('"').parse().ok().filter(PythonName::is_handed_over))
        .collect();
    let name = |(place, value): (usize, &String)| {
        let Some(name) = objects[place].as_ref().map(PythonName::attribute) else {
            return value.clone();
        };
        let namesakes = objects.iter().flatten().filter(|other| other.attribute() == name);
        if namesakes.count() == 1 { name.to_owned() } else { format!("{name} {}", place + 1) }
    };
    values.iter().enumerate().map(name).collect()
}

fn last_part(key: &str) -> &str {
    key.rsplit('.').next().unwrap_or(key)
}

fn tidy(key: &str) -> String {
    key_parts(key).join(".")
}

/// Splits at commas, but not at those inside a TOML string, array or table.
fn split(text: &str) -> Vec<String> {
    let pieces: Vec<_> = text.split(',').collect();
    let mut values = Vec::new();
    let mut rest = &pieces[..];
    while let Some(first) = rest.first() {
        let opens = first.trim_start().starts_with(['[', '{', '"', '\'']);
        let closes = |&count: &usize| rest[..count].join(",").trim().parse::<toml::Value>().is_ok();
        // A value that never closes is kept whole, for the scenario's parser to complain of.
        let count = if opens { (1..=rest.len()).find(closes).unwrap_or(rest.len()) } else { 1 };
        values.push(rest[..count].join(",").trim().to_owned());
        rest = &rest[count..];
    }
    values
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn commas_inside_a_value_do_not_split_it() {
        let values =
            [r#"["dense 8", "relu"]"#, "[]", "{ a = 1, b = [2, 3] }", r#""x,]""#, "it's", "5 ms"];
        assert_eq!(split(&values.join(", ")), values);
    }

    #[test]
    fn a_label_says_which_key_has_which_value() {
        for (vary, label) in [
            (["devices.count=8,24", "edges.count=2,4"], "devices.count 8, edges.count 2"),
            (["d2d.policy=a,b", "access.policy=c,a"], "d2d.policy a, c"),
            (
                ["radio.sensitivity=-90 dBm,-80 dBm", "model.layers=[]"],
                "sensitivity -90 dBm, layers []",
            ),
        ] {
            assert_eq!(Grid::new(&vary.map(String::from), None).unwrap().label(0, None), label);
        }
    }

    #[test]
    fn a_baseline_differs_in_one_key_only() {
        let vary = ["mode=sync,async,buffered".to_owned(), "count=10,100".to_owned()];
        let grid = Grid::new(&vary, None).unwrap();
        assert_eq!(grid.label(5, None), "buffered, count 100");
        assert_eq!([0, 1, 4, 5].map(|at| grid.baseline(at)), [None, None, Some(0), Some(1)]);
        let grid = Grid::new(&vary, Some("count=100")).unwrap();
        assert_eq!([0, 1, 4, 5].map(|at| grid.baseline(at)), [Some(1), None, Some(5), None]);
    }
}
