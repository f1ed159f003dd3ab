//! Reads a folder of IDX files, the format in which MNIST is published.

use std::io::Read;
use std::path::{Path, PathBuf};

use super::frame::{self, Cells, Frame};
use super::{Error, Groups, Result, Shape, Task, file};

/// IDX's code for unsigned bytes.
const BYTES: u8 = 0x08;

struct Part {
    pixels: Vec<u8>,
    shape: Shape,
    labels: Vec<u8>,
}

pub(super) fn read(folder: &Path) -> Result<Frame> {
    let entries = std::fs::read_dir(folder).map_err(|error| file::unreadable(folder, &error))?;
    let mut paths: Vec<PathBuf> = entries.flatten().map(|entry| entry.path()).collect();
    paths.retain(|path| path.is_file());
    paths.sort();

    // Unpacking takes nearly all of the time, so the parts are unpacked side by side.
    let (train, test) = std::thread::scope(|scope| {
        let test = scope.spawn(|| part(folder, &paths, &["t10k", "test"]));
        (part(folder, &paths, &["train"]), test.join().expect("reading does not panic"))
    });
    let Some(mut train) = train? else {
        let cause = "this folder has no train-images-idx3-ubyte; for a table, name the file itself";
        return Err(Error::in_file(folder, cause));
    };
    let mut test_from = None;
    let mut test_pixels = None;
    if let Some(test) = test? {
        if test.shape != train.shape {
            return Err(Error::in_file(folder, "the training and test images differ in size"));
        }
        test_from = Some(train.labels.len());
        test_pixels = Some(test.pixels);
        train.labels.extend(test.labels);
    }
    let ids = train.labels.into_iter().map(u32::from).collect();
    let names = (0..=u8::MAX).map(|label| label.to_string()).collect();
    let classes = || Groups { ids, names }.compact();
    let files = format!("the label files of {}", folder.display());
    let labels = frame::labels(None, classes, Task::Classification, &files)?;
    let cells = Cells::Pixels(train.pixels, test_pixels);
    Ok(Frame { test_from, ..Frame::new(cells, train.shape, labels) })
}

/// The images and labels whose file names hold one of `words`.
fn part(folder: &Path, paths: &[PathBuf], words: &[&str]) -> Result<Option<Part>> {
    let (images, labels) = match (find(paths, words, "images")?, find(paths, words, "labels")?) {
        (Some(images), Some(labels)) => (images, labels),
        (None, None) => return Ok(None),
        (Some(only), None) | (None, Some(only)) => {
            let cause = format!("images need labels, but there is only {}", name(only));
            return Err(Error::in_file(folder, cause));
        }
    };
    let (dimensions, pixels) = array(images)?;
    let Some(shape) = Shape::of_dimensions(&dimensions[1..]).filter(|_| dimensions.len() > 1)
    else {
        return Err(Error::in_file(images, format!("{dimensions:?} is no list of images")));
    };
    let (_, values) = array(labels)?;
    if values.len() != dimensions[0] {
        let cause = format!("there are {} labels for {} images", values.len(), dimensions[0]);
        return Err(Error::in_file(labels, cause));
    }
    Ok(Some(Part { pixels, shape, labels: values }))
}

/// Whether a file is named as MNIST's are, unlike a hidden file or a partial download.
pub(super) fn is_named_as_idx(path: &Path) -> bool {
    let name = name(path);
    name.trim_end_matches(".gz").ends_with("ubyte") && !name.starts_with('.')
}

fn name(path: &Path) -> String {
    path.file_name().unwrap_or_default().to_string_lossy().to_lowercase()
}

/// The one file of this part and kind. Sorting puts an unpacked copy before its `.gz`.
fn find<'a>(paths: &'a [PathBuf], words: &[&str], kind: &str) -> Result<Option<&'a Path>> {
    let mut found = paths.iter().filter(|path| {
        let name = name(path);
        is_named_as_idx(path) && name.contains(kind) && words.iter().any(|word| name.contains(word))
    });
    let Some(first) = found.next() else { return Ok(None) };
    let stem = |path| name(path).trim_end_matches(".gz").replace('.', "-");
    if let Some(other) = found.find(|other| stem(other) != stem(first)) {
        let cause = format!("{} is beside it; keep one data set in a folder", name(other));
        return Err(Error::in_file(first, cause));
    }
    Ok(Some(first))
}

/// An IDX file's dimensions, of which there is at least one, and its bytes.
fn array(path: &Path) -> Result<(Vec<usize>, Vec<u8>)> {
    let mut reader = file::open(path)?;
    let unreadable = |error| file::unreadable(path, &error);
    let mut word = [0; 4];
    reader.read_exact(&mut word).map_err(unreadable)?;
    let [0, 0, BYTES, rank @ 1..=255] = word else {
        return Err(Error::in_file(path, "this is not an IDX file of unsigned bytes"));
    };
    let mut dimensions = Vec::new();
    for _ in 0..rank {
        reader.read_exact(&mut word).map_err(unreadable)?;
        dimensions.push(u32::from_be_bytes(word) as usize);
    }
    let mut values =
        vec![0; file::value_count(&dimensions).map_err(|why| Error::in_file(path, why))?];
    reader.read_exact(&mut values).map_err(unreadable)?;
    // Reading to the end is also what makes gzip check its checksum.
    if reader.read(&mut word).map_err(unreadable)? > 0 {
        return Err(Error::in_file(path, "the file is longer than its header says"));
    }
    Ok((dimensions, values))
}
