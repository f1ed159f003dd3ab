//! The one place that turns values into bytes: message sizes, digests and stored state.

use std::any::Any;
use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::sync::Arc;

use bincode::enc::write::SizeWriter;
use bincode::error::EncodeError;
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::layout::Layout;
use crate::pool::Backlog;

/// The most that one decoded value may hold: 64 GiB on a 64-bit machine.
const LIMIT: usize = 1 << (usize::BITS / 2 + 4 - 6 * (usize::BITS < 64) as u32);

/// Why stored bytes were refused.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// They do not begin as this kind of file does.
    #[error("it is not an edgetwin {0}")]
    Foreign(&'static str),
    /// They have a format version that this build does not read.
    #[error("it has format {found}, and this build reads format {expected}")]
    Version {
        /// The file's version.
        found: u32,
        /// This build's version.
        expected: u32,
    },
    /// The checksum does not match.
    #[error("it is damaged or cut short: its checksum does not match")]
    Damaged,
    /// They do not hold the expected value.
    #[error("it cannot be decoded: {0}")]
    Malformed(String),
}

/// Appends what [`encode`] gives to `out`, or says why it cannot.
pub(crate) fn try_encode_into<T: Serialize + ?Sized>(
    value: &T,
    out: &mut Vec<u8>,
) -> Result<(), String> {
    match bincode::serde::encode_into_std_write(value, out, bincode::config::standard()) {
        Ok(_) => Ok(()),
        Err(EncodeError::OtherString(cause)) => Err(cause),
        Err(error) => Err(error.to_string()),
    }
}

/// Appends what [`encode`] gives to `out`.
pub(crate) fn encode_into<T: Serialize + ?Sized>(value: &T, out: &mut Vec<u8>) {
    if let Err(cause) = try_encode_into(value, out) {
        panic!("{} cannot be encoded: {cause}", std::any::type_name::<T>());
    }
}

/// The length of what [`encode`] gives.
pub(crate) fn encoded_bytes<T: Serialize + ?Sized>(value: &T) -> u64 {
    count_bytes(value, bincode::config::standard())
}

#[inline]
fn count_bytes<T: Serialize + ?Sized>(value: &T, config: impl bincode::config::Config) -> u64 {
    let mut size = SizeWriter::default();
    let counted = bincode::serde::encode_into_writer(value, &mut size, config);
    assert!(counted.is_ok(), "{} cannot be encoded", std::any::type_name::<T>());
    size.bytes_written as u64
}

/// The bytes of `value`.
///
/// # Panics
/// If `value` cannot be serialised, which is a fault in its type (`#[serde(flatten)]`, for one).
pub fn encode<T: Serialize + ?Sized>(value: &T) -> Vec<u8> {
    let mut out = Vec::new();
    encode_into(value, &mut out);
    out
}

/// Reads one value from the front of `bytes`, and moves `bytes` past it.
pub fn decode<T: DeserializeOwned>(bytes: &mut &[u8]) -> Result<T, Error> {
    let config = bincode::config::standard().with_limit::<LIMIT>();
    let (value, used) = bincode::serde::decode_from_slice(bytes, config)
        .map_err(|error| Error::Malformed(error.to_string()))?;
    *bytes = &bytes[used..];
    Ok(value)
}

/// A file's bytes: a line naming its `kind`, its format `version`, what `write` appends, and a checksum.
pub fn seal(kind: &'static str, version: u32, write: impl FnOnce(&mut Vec<u8>)) -> Vec<u8> {
    let mut out = format!("edgetwin {kind}\n").into_bytes();
    out.extend(version.to_le_bytes());
    write(&mut out);
    let checksum = blake3::hash(&out);
    out.extend(checksum.as_bytes());
    out
}

/// What [`seal`] was given to write, once the kind, checksum and version hold.
pub fn unseal<'a>(kind: &'static str, version: u32, file: &'a [u8]) -> Result<&'a [u8], Error> {
    let title = format!("edgetwin {kind}\n");
    if !file.starts_with(title.as_bytes()) {
        return Err(Error::Foreign(kind));
    }
    let (sealed, checksum) = file.split_last_chunk::<32>().ok_or(Error::Damaged)?;
    if blake3::hash(sealed) != *checksum {
        return Err(Error::Damaged);
    }
    let (found, body) =
        sealed.get(title.len()..).and_then(<[u8]>::split_first_chunk).ok_or(Error::Damaged)?;
    match u32::from_le_bytes(*found) {
        found if found == version => Ok(body),
        found => Err(Error::Version { found, expected: version }),
    }
}

/// The size of `value` on the wire: fixed-width numbers, plus the sizes that handles declare.
#[inline]
pub fn wire_bytes<T: Serialize + ?Sized>(value: &T) -> u64 {
    let outer = DECLARED.replace(0);
    let written = in_mode(Mode::Measure, || count_bytes(value, bincode::config::legacy()));
    written + DECLARED.replace(outer)
}

/// Whether the value being encoded goes into a run's digest, from which a type may leave out
/// whatever changes no behaviour.
pub fn is_for_digest() -> bool {
    mode() == Mode::Digest
}

/// What the handles (`Shared`, `Deferred`, `Fixed`, `Parcel`) write of themselves.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Mode {
    /// Their contents, where they have any.
    Plain,
    /// Nothing; they [`declare`] their size.
    Measure,
    /// Their identity.
    Digest,
    /// Their contents at first sight, and a reference after that.
    Snapshot,
    /// What a receiver on another machine would need; an error if they cannot travel.
    Wire,
}

pub(crate) type Handle = Arc<dyn Any + Send + Sync>;

/// The handles met so far in one snapshot, numbered in order of first sight.
pub(crate) struct Table {
    pub layout: Arc<Layout>,
    pub backlog: Option<Arc<Backlog>>,
    /// Holding each handle keeps its address from being reused while the snapshot is written.
    handles: Vec<Option<Handle>>,
    numbers: BTreeMap<usize, u32>,
}

thread_local! {
    static MODE: Cell<Mode> = const { Cell::new(Mode::Plain) };
    static DECLARED: Cell<u64> = const { Cell::new(0) };
    static TABLE: RefCell<Option<Table>> = const { RefCell::new(None) };
}

#[inline]
pub(crate) fn mode() -> Mode {
    MODE.get()
}

#[inline]
pub(crate) fn declare<S: serde::Serializer>(bytes: u64, serializer: S) -> Result<S::Ok, S::Error> {
    DECLARED.set(DECLARED.get().saturating_add(bytes));
    serializer.serialize_unit()
}

/// Runs `body` in `mode`. The earlier mode comes back even if it panics, as a job that it reads may.
#[inline]
pub(crate) fn in_mode<R>(mode: Mode, body: impl FnOnce() -> R) -> R {
    struct Outer(Mode);
    impl Drop for Outer {
        #[inline]
        fn drop(&mut self) {
            MODE.set(self.0);
        }
    }
    let _outer = Outer(MODE.replace(mode));
    body()
}

/// Runs `body` in a mode whose handles need the cast's layout to be decoded.
pub(crate) fn with_table<R>(
    mode: Mode,
    layout: Arc<Layout>,
    backlog: Option<Arc<Backlog>>,
    body: impl FnOnce() -> R,
) -> R {
    TABLE.set(Some(Table { layout, backlog, handles: Vec::new(), numbers: BTreeMap::new() }));
    let result = in_mode(mode, body);
    TABLE.set(None);
    result
}

pub(crate) fn table<R, E: serde::de::Error>(
    body: impl FnOnce(&mut Table) -> Option<R>,
) -> Result<R, E> {
    TABLE
        .with_borrow_mut(|table| table.as_mut().and_then(body))
        .ok_or_else(|| E::custom("it holds a Fixed, Deferred or Parcel that is not known here"))
}

/// Writes `contents` the first time that a snapshot meets `handle`, and its number every time.
pub(crate) fn store_once<S: serde::Serializer, C: Serialize>(
    handle: Handle,
    contents: C,
    serializer: S,
) -> Result<S::Ok, S::Error> {
    let (number, first) = TABLE.with_borrow_mut(|table| {
        let table = table.as_mut().expect("snapshot mode has a table");
        let next = table.handles.len() as u32;
        let number = *table.numbers.entry(Arc::as_ptr(&handle).addr()).or_insert(next);
        if number == next {
            table.handles.push(Some(handle));
        }
        (number, number == next)
    });
    (number, first.then_some(contents)).serialize(serializer)
}

/// Reads what [`store_once`] wrote.
pub(crate) fn load_once<
    'de,
    D: serde::Deserializer<'de>,
    C: DeserializeOwned,
    T: Any + Send + Sync,
>(
    deserializer: D,
    build: impl FnOnce(C) -> Arc<T>,
) -> Result<Arc<T>, D::Error> {
    let (number, contents): (u32, Option<C>) = serde::Deserialize::deserialize(deserializer)?;
    let number = number as usize;
    let built = contents.map(build);
    table(|table| {
        if let Some(built) = built {
            table.handles.resize(table.handles.len().max(number + 1), None);
            table.handles[number] = Some(built);
        }
        table.handles.get(number)?.clone()?.downcast().ok()
    })
}
