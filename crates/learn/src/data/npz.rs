//! Finds a data set among the arrays of a NumPy archive.

use std::io::{self, Cursor};
use std::path::{Path, PathBuf};

use super::frame::{self, Cells, Frame};
use super::leak::Suspects;
use super::npy::{Array, Values};
use super::{Column, Error, FILE_KEYS, Groups, Result, Shape, Source, Task, file, quoted};

/// What Keras, MedMNIST, scikit-learn and `numpy.savez` call the two arrays.
const FEATURES: &[&str] = &["x", "images", "features", "data", "inputs", "arr_0"];
const LABELS: &[&str] = &["y", "labels", "label", "target", "targets", "arr_1"];

struct Archive<'a> {
    path: &'a Path,
    key: &'static str,
    zip: zip::ZipArchive<Cursor<Vec<u8>>>,
    names: Vec<String>,
    unread: Vec<String>,
    warnings: Vec<String>,
}

/// A value for each row, as text.
struct PerRow {
    texts: Vec<String>,
    /// Whether they were saved as strings or as one-hot rows, which are no amounts.
    are_classes: bool,
}

pub(super) fn read(paths: &[PathBuf], source: &Source, group: Option<&Column>) -> Result<Frame> {
    let label = source.label.as_ref().map(|column| array_name(column, "label")).transpose()?;
    let label_names = if label.is_some() { label.as_slice() } else { LABELS };
    let mut archive = Archive::open(&paths[0], FILE_KEYS[0])?;
    let (features, shape, mut labels) = archive.samples("train", label_names)?;
    let rows = labels.texts.len();
    let groups = group.map(|column| {
        let array = archive.array("train", &[array_name(column, "partition")?]);
        let names = array.and_then(|array| archive.per_row(array, rows));
        names.map_err(|error| error.about("partition"))
    });
    let groups = groups.transpose()?.map(|names| names.groups());

    let mut warnings = Vec::new();
    if let Some(path) = paths.get(1) {
        warnings = archive.close(label.is_some())?;
        archive = Archive::open(path, FILE_KEYS[1])?;
    } else if let Some(name) = archive.find_in_part("test", FEATURES)
        && archive.find_in_part("test", label_names).is_none()
    {
        // The training rows' labels would stand in unnoticed if there were as many.
        let cause = format!("array {} needs labels in {}_test", quoted(&name), label_names[0]);
        return Err(archive.error(cause));
    }
    let mut test_features = None;
    if paths.len() > 1 || archive.find_in_part("test", FEATURES).is_some() {
        let (features, test_shape, test_labels) = archive.samples("test", label_names)?;
        if test_shape != shape {
            return Err(archive.error("the training and test rows differ in shape"));
        }
        labels.texts.extend(test_labels.texts);
        test_features = Some(features);
    }

    let test_from = test_features.is_some().then_some(rows);
    let cells = match (features, test_features) {
        (Values::Bytes(own), None) => Cells::Pixels(own, None),
        (Values::Bytes(own), Some(Values::Bytes(test))) => Cells::Pixels(own, Some(test)),
        (Values::Bytes(_), Some(_)) | (_, Some(Values::Bytes(_))) => {
            let cause = "only one of the training and test images is uint8, so their scales \
                         may differ; save both with one dtype";
            return Err(archive.error(cause));
        }
        (own, test) => {
            let mut numbers = own.into_numbers();
            let test = test.map(Values::into_numbers).unwrap_or_default();
            numbers.reserve_exact(test.len());
            numbers.extend(test);
            Cells::unnamed(numbers, shape)
        }
    };
    warnings.extend(archive.close(label.is_some())?);
    let finite =
        |label: &String| label.parse().ok().filter(|&number: &f64| (number as f32).is_finite());
    let numbers = labels.texts.iter().map(finite).collect();
    let task = match source.task {
        Task::Auto if labels.are_classes => Task::Classification,
        task => task,
    };
    let column = format!("the label array of {}", paths[0].display());
    let labels = frame::labels(numbers, || labels.groups(), task, &column)?;
    let mut frame = Frame { test_from, groups, warnings, ..Frame::new(cells, shape, labels) };
    suspects(&paths[0], shape, &source.keep)?.examine(&mut frame)?;
    Ok(frame)
}

/// The columns of a flat array of features, less those to `keep`.
fn suspects<'a>(path: &'a Path, shape: Shape, keep: &[Column]) -> Result<Suspects<'a>> {
    let width = if shape == Shape::flat(shape.size()) { shape.size() } else { 0 };
    let is_known = |kept: &&Column| matches!(kept, Column::Number(n) if (1..=width).contains(n));
    if let Some(unknown) = keep.iter().find(|kept| !is_known(kept)) {
        let cause =
            format!("there is no column {unknown}; the features have {width}, which go by number");
        return Err(Error::in_file(path, cause).about("keep"));
    }
    let features =
        (0..width).filter(|feature| !keep.contains(&Column::Number(feature + 1))).collect();
    Ok(Suspects {
        path,
        features,
        column: &|feature| Column::Number(feature + 1),
        dropped_by: None,
    })
}

impl PerRow {
    fn groups(&self) -> Groups {
        Groups::of(self.texts.iter().map(String::as_str))
    }
}

fn array_name<'a>(column: &'a Column, key: &'static str) -> Result<&'a str> {
    match column {
        Column::Name(name) => Ok(name),
        Column::Number(_) => Err(Error::new(key, "an npz file's arrays go by name, not number")),
    }
}

impl<'a> Archive<'a> {
    fn open(path: &'a Path, key: &'static str) -> Result<Self> {
        let bytes = file::bytes(path).map_err(|error| error.about(key))?;
        let zip = zip::ZipArchive::new(Cursor::new(bytes))
            .map_err(|why| Error::in_file(path, format!("not an npz file ({why})")).about(key))?;
        let names = zip.file_names().flatten();
        let names: Vec<_> =
            names.filter_map(|name| Some(name.strip_suffix(".npy")?.to_owned())).collect();
        Ok(Self { path, key, zip, unread: names.clone(), names, warnings: Vec::new() })
    }

    /// The warnings, which name any arrays that were not read. Among arrays with no names, those
    /// leave it open which is which, unless the user has named the labels.
    fn close(mut self, labels_are_named: bool) -> Result<Vec<String>> {
        let unread = self.unread.join(", ");
        if !labels_are_named && self.unread.iter().any(|name| name.starts_with("arr_")) {
            return Err(self.error(format!(
                "nothing says what these arrays are: {unread}; name them all, as in \
                 numpy.savez(file, x_train=..., y_train=..., x_test=..., y_test=...)"
            )));
        }
        if !unread.is_empty() {
            self.warnings.push(self.error(format!("these arrays are not used: {unread}")).message);
        }
        Ok(self.warnings)
    }

    fn error(&self, cause: impl std::fmt::Display) -> Error {
        Error::in_file(self.path, cause).about(self.key)
    }

    fn find(&self, name: &str) -> Option<String> {
        self.names.iter().find(|own| own.eq_ignore_ascii_case(name)).cloned()
    }

    fn find_in_part(&self, part: &str, names: &[&str]) -> Option<String> {
        let spellings = |name| [format!("{name}_{part}"), format!("{part}_{name}")];
        names.iter().flat_map(spellings).find_map(|name| self.find(&name))
    }

    fn array(&mut self, part: &str, names: &[&str]) -> Result<Array> {
        let name = self.find_in_part(part, names).or(names.iter().find_map(|n| self.find(n)));
        let Some(name) = name else {
            let wanted = names[0];
            let found = self.names.join(", ");
            return Err(
                self.error(format!("no array is called {wanted} or {wanted}_{part}: {found}"))
            );
        };
        self.unread.retain(|unread| *unread != name);
        let entry = self.zip.by_name(&format!("{name}.npy")).map_err(io::Error::other);
        let array = entry.and_then(|entry| Array::read(name.clone(), io::BufReader::new(entry)));
        array.map_err(|cause| self.error(format!("array {}: {cause}", quoted(&name))))
    }

    /// One part's features, the shape of a row, and its labels.
    fn samples(&mut self, part: &str, labels: &[&str]) -> Result<(Values, Shape, PerRow)> {
        let mut array = self.array(part, FEATURES)?;
        let name = quoted(&array.name);
        // PyTorch keeps channels first.
        if let [rows, channels @ (1 | 3), height, width @ (5..)] = array.dimensions[..] {
            let strides = [channels * height * width, width, 1, height * width];
            array.rearrange(vec![rows, height, width, channels], &strides);
        }
        let Some(shape) = Shape::of_dimensions(&array.dimensions[1..]) else {
            return Err(self.error(format!("array {name} has more than four dimensions")));
        };
        let rows = array.dimensions[0];
        let values = match array.values {
            Values::Words(_) => return Err(self.error(format!("array {name} holds no numbers"))),
            Values::Bytes(pixels) if array.dimensions.len() > 2 => Values::Bytes(pixels),
            values => {
                let mut numbers = values.into_numbers();
                let place = |at: usize, cause: &str| {
                    self.error(format!("array {name}, index {}: {cause}", at / shape.size()))
                };
                let infinite = numbers.iter().enumerate().filter(|(_, n)| n.is_infinite());
                let warning = (infinite.clone().next())
                    .map(|(at, _)| place(at, &frame::infinities(infinite.count())).message);
                for (at, number) in numbers.iter_mut().enumerate() {
                    *number = frame::feature_value(*number).map_err(|why| place(at, why))?;
                }
                self.warnings.extend(warning);
                Values::Numbers(numbers)
            }
        };
        let labels = self.array(part, labels).map_err(|error| error.about("label"))?;
        let name = quoted(&labels.name);
        let labels = self.per_row(labels, rows)?;
        // NumPy writes a missing value among strings as "nan".
        if let Some(index) = labels.texts.iter().position(|text| text == "nan" || text.is_empty()) {
            return Err(self.error(format!("array {name} has no label at index {index}")));
        }
        Ok((values, shape, labels))
    }

    /// An array of one value per row, or of one-hot rows.
    fn per_row(&self, array: Array, rows: usize) -> Result<PerRow> {
        let Array { name, dimensions, values } = array;
        let name = quoted(&name);
        let width = dimensions[1..].iter().product::<usize>();
        let misfit = || self.error(format!("array {name} is {dimensions:?}, for {rows} rows"));
        let numbers = match values {
            _ if dimensions[0] != rows => return Err(misfit()),
            Values::Words(texts) if width == 1 => return Ok(PerRow { texts, are_classes: true }),
            Values::Words(_) => return Err(misfit()),
            Values::Integers(integers) => {
                let texts = integers.iter().map(i128::to_string).collect();
                return Ok(PerRow { texts, are_classes: false });
            }
            values => values.into_numbers(),
        };
        let text = |(index, row): (usize, &[f64])| match row {
            [number] if (*number as f32).is_finite() => Ok(number.to_string()),
            [_] => Err(self.error(format!("array {name} is not finite at index {index}"))),
            _ => (row.iter().position(|&number| number == 1.0))
                .filter(|_| row.iter().filter(|&&number| number != 0.0).count() == 1)
                .map(|class| class.to_string())
                .ok_or_else(misfit),
        };
        let texts = numbers.chunks(width).enumerate().map(text).collect::<Result<_>>()?;
        Ok(PerRow { texts, are_classes: width > 1 })
    }
}
