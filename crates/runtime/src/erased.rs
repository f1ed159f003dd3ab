//! A value whose type its holder does not know.

use std::any::{Any, type_name};
use std::borrow::Cow;
use std::fmt;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::codec::{self, Mode};

/// A value that one party makes and another only keeps or carries, such as a strategy's state.
///
/// It is stored, digested and sent as the bytes of its value. That value must be plain data: it may
/// hold a [`Shared`](crate::Shared) or another `Erased`, but no [`Fixed`](crate::Fixed),
/// [`Deferred`](crate::Deferred) or [`Parcel`](crate::Parcel).
///
/// ```
/// let mut state = edgetwin_runtime::Erased::default();
/// state.get_mut::<Vec<u32>>().push(7);
/// assert_eq!(*state.get::<Vec<u32>>(), [7]);
/// ```
#[derive(Default)]
pub struct Erased(Option<Box<dyn Value>>);

trait Value: Any + Send + Sync {
    fn duplicate(&self) -> Box<dyn Value>;
    fn bytes(&self) -> Cow<'_, [u8]>;
    fn byte_count(&self) -> u64;
    fn type_name(&self) -> &'static str;
}

#[derive(Clone)]
struct Live<T>(T);

/// A value that has been loaded or received, and that nobody has yet asked for by type.
#[derive(Clone)]
struct Encoded(Vec<u8>);

impl<T: Clone + Serialize + Send + Sync + 'static> Value for Live<T> {
    fn duplicate(&self) -> Box<dyn Value> {
        Box::new(self.clone())
    }

    fn bytes(&self) -> Cow<'_, [u8]> {
        codec::in_mode(Mode::Plain, || codec::encode(&self.0)).into()
    }

    fn byte_count(&self) -> u64 {
        codec::in_mode(Mode::Plain, || codec::encoded_bytes(&self.0))
    }

    fn type_name(&self) -> &'static str {
        type_name::<T>()
    }
}

impl Value for Encoded {
    fn duplicate(&self) -> Box<dyn Value> {
        Box::new(self.clone())
    }

    fn bytes(&self) -> Cow<'_, [u8]> {
        Cow::Borrowed(&self.0)
    }

    fn byte_count(&self) -> u64 {
        self.0.len() as u64
    }

    fn type_name(&self) -> &'static str {
        "an encoded value"
    }
}

impl Erased {
    /// Hides the type of `value`.
    pub fn new<T: Clone + Serialize + Send + Sync + 'static>(value: T) -> Self {
        Erased(Some(Box::new(Live(value))))
    }

    /// The value, or the default if there is none.
    ///
    /// # Panics
    /// If it holds another type.
    pub fn get<T: Default + Clone + DeserializeOwned + 'static>(&self) -> Cow<'_, T> {
        self.live().map_or_else(|| Cow::Owned(self.decode()), Cow::Borrowed)
    }

    /// The value to change, which begins as the default.
    ///
    /// # Panics
    /// If it holds another type.
    pub fn get_mut<T>(&mut self) -> &mut T
    where
        T: Default + Clone + Serialize + DeserializeOwned + Send + Sync + 'static,
    {
        if self.live::<T>().is_none() {
            *self = Erased::new(self.decode::<T>());
        }
        let value: &mut dyn Any = self.0.as_deref_mut().expect("it has just been filled");
        &mut value.downcast_mut::<Live<T>>().expect("it has just been given this type").0
    }

    fn live<T: 'static>(&self) -> Option<&T> {
        let value: &dyn Any = self.0.as_deref()?;
        value.downcast_ref::<Live<T>>().map(|live| &live.0)
    }

    fn decode<T: Default + DeserializeOwned>(&self) -> T {
        // A value without bytes, such as `()`, is stored as no value, so it must act as none.
        let Some(value) = self.0.as_deref().filter(|value| value.byte_count() > 0) else {
            return T::default();
        };
        let wanted = type_name::<T>();
        let Some(Encoded(bytes)) = (value as &dyn Any).downcast_ref() else {
            panic!("a value of type {} was read as {wanted}", value.type_name());
        };
        let mut rest = &bytes[..];
        match codec::in_mode(Mode::Plain, || codec::decode(&mut rest)) {
            Ok(value) if rest.is_empty() => value,
            Ok(_) => panic!("a stored value was read as {wanted}, which is too short for it"),
            Err(error) => panic!("a stored value was read as {wanted}, but {error}"),
        }
    }
}

impl Clone for Erased {
    fn clone(&self) -> Self {
        Erased(self.0.as_deref().map(Value::duplicate))
    }
}

impl fmt::Debug for Erased {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("..")
    }
}

impl Serialize for Erased {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let value = self.0.as_deref();
        if codec::mode() == Mode::Measure {
            let length_prefix = size_of::<u64>() as u64;
            return codec::declare(length_prefix + value.map_or(0, Value::byte_count), serializer);
        }
        serializer.serialize_bytes(&value.map(Value::bytes).unwrap_or_default())
    }
}

impl<'de> Deserialize<'de> for Erased {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let bytes = Vec::<u8>::deserialize(deserializer)?;
        Ok(Erased((!bytes.is_empty()).then(|| Box::new(Encoded(bytes)) as _)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Shared;

    type State = (Shared<Vec<f32>>, Erased);

    fn reloaded(erased: &Erased) -> Erased {
        codec::decode(&mut &codec::encode(erased)[..]).unwrap()
    }

    #[test]
    fn a_reloaded_value_has_the_digest_the_size_and_the_contents_of_the_live_one() {
        let live = Erased::new::<State>((Shared::new(vec![1.0, 2.0]), Erased::new(7_u8)));
        let mut loaded = reloaded(&live);
        let digest = |erased: &Erased| codec::in_mode(Mode::Digest, || codec::encode(erased));
        assert_eq!(digest(&loaded), digest(&live));
        // A length, then the vector's length and two floats, then the inner length and its byte.
        assert_eq!([&live, &loaded].map(codec::wire_bytes), [8 + 1 + 8 + 1 + 1; 2]);
        let (weights, inner) = loaded.get_mut::<State>();
        assert_eq!(weights[..], [1.0, 2.0]);
        assert_eq!(*inner.get::<u8>(), 7);
        assert_eq!(digest(&loaded), digest(&live));
    }

    #[test]
    fn an_empty_one_gives_the_default_and_a_clone_changes_alone() {
        let mut first = Erased::default();
        *first.get_mut::<u32>() += 5;
        let mut second = first.clone();
        *second.get_mut::<u32>() += 1;
        assert_eq!([*first.get::<u32>(), *second.get::<u32>()], [5, 6]);
        assert_eq!(codec::encode(&Erased::new(())), codec::encode(&Erased::default()));
    }

    #[test]
    #[should_panic(expected = "a value of type u32 was read as f64")]
    fn reading_another_type_names_both() {
        Erased::new(1_u32).get_mut::<f64>();
    }
}
