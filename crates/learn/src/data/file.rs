//! Opens data files, gzipped or not, within a size limit.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::path::Path;

use super::{Error, Result};

/// The most bytes that a file may hold once unpacked.
const MAX_BYTES: u64 = 4_000_000_000;

/// The most feature values that a data set may hold.
const MAX_VALUES: usize = 2_000_000_000;

/// The file's unpacked bytes, as a stream.
pub(super) fn open(path: &Path) -> Result<Box<dyn Read>> {
    let open = || -> io::Result<Box<dyn Read>> {
        let file = File::open(path)?;
        if file.metadata()?.len() > MAX_BYTES {
            return Err(too_large());
        }
        unpacked(file)
    };
    open().map_err(|error| unreadable(path, &error))
}

/// Unpacks a stream if it is gzipped, and otherwise passes it through.
pub fn unpacked(stream: impl Read + 'static) -> io::Result<Box<dyn Read>> {
    let mut stream = BufReader::with_capacity(1 << 18, stream);
    Ok(if stream.fill_buf()?.starts_with(&[0x1f, 0x8b]) {
        Box::new(flate2::bufread::MultiGzDecoder::new(stream))
    } else {
        Box::new(stream)
    })
}

/// The file's unpacked bytes.
pub(super) fn bytes(path: &Path) -> Result<Vec<u8>> {
    read_all(open(path)?).map_err(|error| unreadable(path, &error))
}

/// The file's text, with every line ending in `\n`.
pub(super) fn text(path: &Path) -> Result<String> {
    let mut decoder = encoding_rs_io::DecodeReaderBytesBuilder::new();
    // Passing UTF-8 through keeps its damaged bytes from being replaced unnoticed.
    let decoded = decoder.utf8_passthru(true).strip_bom(true).build(open(path)?);
    let bytes = read_all(decoded).map_err(|error| unreadable(path, &error))?;
    let text = String::from_utf8(bytes).map_err(|error| {
        let valid = &error.as_bytes()[..error.utf8_error().valid_up_to()];
        let line = valid.split(|&byte| byte == b'\n').count() as u32;
        Error::on_line(path, line, "this is not UTF-8 text; save the table as \"CSV UTF-8\"")
    })?;
    Ok(if text.contains('\r') { text.replace("\r\n", "\n").replace('\r', "\n") } else { text })
}

/// The file's extension in lower case, looking past `.gz`.
pub(super) fn extension(path: &Path) -> String {
    let name = path.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
    name.trim_end_matches(".gz").rsplit_once('.').map_or("", |(_, extension)| extension).to_owned()
}

/// The number of values in an array of these dimensions, unless it is past the limit.
pub(super) fn value_count(dimensions: &[usize]) -> std::result::Result<usize, String> {
    let count = dimensions.iter().try_fold(1_usize, |count, &size| count.checked_mul(size));
    match count {
        Some(0) => Err(format!("an array of {dimensions:?} is empty")),
        Some(count @ ..=MAX_VALUES) => Ok(count),
        _ => Err(format!("an array of {dimensions:?} is past the limit of {MAX_VALUES} values")),
    }
}

pub(super) fn unreadable(path: &Path, error: &io::Error) -> Error {
    match error.kind() {
        io::ErrorKind::NotFound => Error::in_file(path, "no such file or folder"),
        io::ErrorKind::UnexpectedEof => Error::in_file(path, "the file is cut short"),
        _ => Error::in_file(path, error),
    }
}

fn read_all(reader: impl Read) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    reader.take(MAX_BYTES + 1).read_to_end(&mut bytes)?;
    if bytes.len() as u64 > MAX_BYTES { Err(too_large()) } else { Ok(bytes) }
}

fn too_large() -> io::Error {
    io::Error::other("the file is past the limit of 4 GB, unpacked")
}
