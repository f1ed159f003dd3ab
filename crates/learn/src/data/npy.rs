//! Reads one NumPy array.

use std::io::{self, Read};

use npyz::{DType, NpyFile, TypeChar};

use super::file;

pub(super) enum Values {
    Bytes(Vec<u8>),
    Numbers(Vec<f64>),
    /// One 64-bit integer for each row. It may be an identifier, too long for a float to hold.
    Integers(Vec<i128>),
    Words(Vec<String>),
}

/// An array in row-major order, with at least one dimension and one value.
pub(super) struct Array {
    pub name: String,
    pub dimensions: Vec<usize>,
    pub values: Values,
}

impl Array {
    pub fn read(name: String, mut reader: impl Read) -> io::Result<Self> {
        let npy = NpyFile::new(&mut reader)?;
        let mut dimensions: Vec<usize> = npy.shape().iter().map(|&size| size as usize).collect();
        let strides: Vec<usize> = npy.strides().iter().map(|&stride| stride as usize).collect();
        let column_major = npy.order() == npyz::Order::Fortran;
        file::value_count(&dimensions).map_err(io::Error::other)?;
        let DType::Plain(kind) = npy.dtype() else {
            return Err(io::Error::other("save a plain array, not a structured one"));
        };
        let one_per_row = dimensions.iter().skip(1).all(|&size| size == 1);
        let values = match (kind.type_char(), kind.size_field()) {
            (TypeChar::Uint, 1) => Values::Bytes(npy.into_vec()?),
            (TypeChar::Uint, 2) => numbers::<u16>(npy, f64::from)?,
            (TypeChar::Uint, 4) => numbers::<u32>(npy, f64::from)?,
            (TypeChar::Uint, 8) if one_per_row => integers::<u64>(npy)?,
            (TypeChar::Uint, 8) => numbers::<u64>(npy, |number| number as f64)?,
            (TypeChar::Int, 1) => numbers::<i8>(npy, f64::from)?,
            (TypeChar::Int, 2) => numbers::<i16>(npy, f64::from)?,
            (TypeChar::Int, 4) => numbers::<i32>(npy, f64::from)?,
            (TypeChar::Int, 8) if one_per_row => integers::<i64>(npy)?,
            (TypeChar::Int, 8) => numbers::<i64>(npy, |number| number as f64)?,
            (TypeChar::Float, 4) => numbers::<f32>(npy, f64::from)?,
            (TypeChar::Float, 8) => numbers::<f64>(npy, f64::from)?,
            (TypeChar::Bool, _) => numbers::<bool>(npy, f64::from)?,
            (TypeChar::UnicodeStr, ..=1000) => Values::Words(npy.into_vec()?),
            _ => {
                let cause = format!("cannot read dtype {kind}; convert it to float32, int or str");
                return Err(io::Error::other(cause));
            }
        };
        // Reading to the end is also what makes an archive check its checksum.
        if reader.read(&mut [0])? > 0 {
            return Err(io::Error::other("it is longer than its header says"));
        }
        if dimensions.is_empty() {
            dimensions.push(1);
        }
        let mut array = Self { name, dimensions: dimensions.clone(), values };
        if column_major {
            array.rearrange(dimensions, &strides);
        }
        Ok(array)
    }

    /// Puts the values in row-major order, given how far apart they now are along each dimension.
    pub fn rearrange(&mut self, dimensions: Vec<usize>, strides: &[usize]) {
        fn gather<T: Clone>(values: &mut Vec<T>, place: impl Fn(usize) -> usize) {
            *values = (0..values.len()).map(|index| values[place(index)].clone()).collect();
        }
        let place = |index: usize| {
            let step = |(rest, place), (size, stride)| (rest / size, place + rest % size * stride);
            dimensions.iter().copied().zip(strides.iter().copied()).rev().fold((index, 0), step).1
        };
        match &mut self.values {
            Values::Bytes(values) => gather(values, place),
            Values::Numbers(values) => gather(values, place),
            Values::Integers(values) => gather(values, place),
            Values::Words(values) => gather(values, place),
        }
        self.dimensions = dimensions;
    }
}

fn numbers<T: npyz::Deserialize>(npy: NpyFile<impl Read>, to: fn(T) -> f64) -> io::Result<Values> {
    let values = npy.data::<T>().map_err(io::Error::other)?;
    values.map(|value| value.map(to)).collect::<io::Result<_>>().map(Values::Numbers)
}

fn integers<T: npyz::Deserialize + Into<i128>>(npy: NpyFile<impl Read>) -> io::Result<Values> {
    Ok(Values::Integers(npy.into_vec::<T>()?.into_iter().map(T::into).collect()))
}

impl Values {
    pub fn into_numbers(self) -> Vec<f64> {
        match self {
            Self::Bytes(bytes) => bytes.into_iter().map(f64::from).collect(),
            Self::Numbers(numbers) => numbers,
            Self::Integers(integers) => integers.into_iter().map(|number| number as f64).collect(),
            Self::Words(_) => unreachable!("callers deal with words first"),
        }
    }
}
