//! Hands a [`Source`] to the reader for its kind of file.

use std::path::PathBuf;

use super::frame::{Cells, Frame, Labels};
use super::source::DIGITS;
use super::{Column, Error, Format, Groups, Known, Result, Shape, Source, Split, Task};
use super::{file, idx, npz, nsl_kdd, tabular};

/// Reads a data set. `seed` picks the rows that are held out or sampled.
pub fn load(source: &Source, seed: u64) -> Result<Split> {
    load_grouped(source, None, seed)
}

/// As [`load()`], setting the `group` column aside as [`Split::groups`].
pub fn load_grouped(source: &Source, group: Option<&Column>, seed: u64) -> Result<Split> {
    if !(source.test_share > 0.0 && source.test_share < 1.0) {
        return Err(Error::new("test_share", "the share must be above 0 and below 1"));
    }
    let not_for_images = [
        ("label", source.label.is_some()),
        ("keep", !source.keep.is_empty()),
        ("test", source.test.is_some()),
        ("partition", group.is_some()),
        ("task", source.task == Task::Regression),
    ];
    if source.source.eq_ignore_ascii_case(DIGITS) {
        source.refuse_table_keys("the built-in digits", &not_for_images)?;
        return digits().split(source, seed);
    }
    let path = match Known::named(&source.source) {
        Some(known) => known.locate()?,
        None => PathBuf::from(&source.source),
    };
    if !path.exists() {
        let names = Known::ALL.map(Known::name).join(", ");
        let cause = format!("no such file or folder; the known data sets are {DIGITS}, {names}");
        return Err(Error::in_file(&path, cause));
    }
    let format = match source.format {
        Format::Auto if nsl_kdd::is_folder(&path) => Format::NslKdd,
        Format::Auto if path.is_dir() => Format::Idx,
        Format::Auto | Format::Idx if path.is_file() && idx::is_named_as_idx(&path) => {
            return Err(Error::in_file(&path, "this is one IDX file; name its folder instead"));
        }
        Format::Auto if file::extension(&path) == "npz" => Format::Npz,
        format => format,
    };
    let paths: Vec<_> = [path].into_iter().chain(source.test.iter().map(PathBuf::from)).collect();
    let frame = match format {
        Format::Auto | Format::Csv | Format::Tsv | Format::Arff => {
            tabular::read(&paths, source, group)?
        }
        Format::NslKdd => nsl_kdd::read(paths, source, group)?,
        Format::Npz => {
            source.refuse_table_keys("an npz file", &[])?;
            npz::read(&paths, source, group)?
        }
        Format::Idx => {
            source.refuse_table_keys("a folder of IDX files", &not_for_images)?;
            idx::read(&paths[0])?
        }
    };
    frame.split(source, seed)
}

/// UCI's 1,797 handwritten digits (Alpaydin and Kaynak 1998).
fn digits() -> Frame {
    let digits = smartcore::dataset::digits::load_dataset();
    let ids = digits.target.iter().map(|&digit| digit as u32).collect();
    let names = (0..10).map(|digit| digit.to_string()).collect();
    let pixels = digits.data.into_iter().map(f64::from).collect();
    let shape = Shape::image(8, 8, 1);
    Frame::new(Cells::unnamed(pixels, shape), shape, Labels::Classes(Groups { ids, names }))
}
