//! Signed statements, under keys that derive from the run's seed.

use std::fmt;
use std::ops::Deref;
use std::sync::{Arc, OnceLock};

use ed25519_dalek::{Signer as _, SigningKey, VerifyingKey};
use edgetwin_runtime::codec;
use serde::{Deserialize, Serialize, Serializer};

use super::digest::Digest;

/// Something that a replica or a client signs.
pub trait Statement: Serialize {
    /// Hashed in front of the statement, so that one kind can never pass for another.
    const TAG: u8;
    /// Clients and replicas are numbered separately, and have separate keys.
    const BY_CLIENT: bool = false;

    fn digest(&self) -> Digest {
        Digest::of_value(&(Self::TAG, self))
    }
}

/// The two halves of an Ed25519 signature. A keyed hash is padded to the same size.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Signature {
    r: Digest,
    s: Digest,
}

impl Signature {
    pub fn is_by(&self, key: &VerifyingKey, digest: Digest) -> bool {
        let signature = ed25519_dalek::Signature::from_components(self.r.0, self.s.0);
        key.verify_strict(&digest.0, &signature).is_ok()
    }
}

/// Everyone's keys. Byzantine replicas are trusted to use only their own.
pub struct Keys {
    secret: [u8; 32],
    /// The replicas' Ed25519 keys; `None` when a keyed hash stands in for signatures.
    replicas: Option<Vec<SigningKey>>,
}

impl Keys {
    pub fn ed25519(seed: u64, replicas: u32) -> Self {
        let keys = Self::keyed_hash(seed);
        Self { replicas: Some((0..replicas).map(|id| keys.derive(false, id)).collect()), ..keys }
    }

    /// A hundred times cheaper, for runs whose chain nobody keeps.
    pub fn keyed_hash(seed: u64) -> Self {
        Self {
            secret: blake3::derive_key("edgetwin ledger keys 1", &seed.to_le_bytes()),
            replicas: None,
        }
    }

    /// The replicas' public keys, in order.
    pub fn public(&self) -> Vec<Digest> {
        self.replicas.iter().flatten().map(|key| Digest(key.verifying_key().to_bytes())).collect()
    }

    pub fn sign<T: Statement>(&self, signer: u32, body: T) -> Signed<T> {
        let digest = body.digest();
        let signature = match self.with_key::<T, _>(signer, |key| key.sign(&digest.0)) {
            Some(made) => Signature { r: Digest(*made.r_bytes()), s: Digest(*made.s_bytes()) },
            None => self.padded_hash::<T>(signer, digest),
        };
        Signed(Arc::new(Sealed {
            body,
            signer,
            signature,
            digest: digest.into(),
            genuine: OnceLock::new(),
        }))
    }

    /// Whether the signature is the signer's. All recipients of a broadcast share one check.
    pub fn check<T: Statement>(&self, signed: &Signed<T>) -> bool {
        let Sealed { signer, signature, genuine, .. } = &*signed.0;
        *genuine.get_or_init(|| {
            let digest = signed.digest();
            self.with_key::<T, _>(*signer, |key| signature.is_by(&key.verifying_key(), digest))
                .unwrap_or_else(|| *signature == self.padded_hash::<T>(*signer, digest))
        })
    }

    fn with_key<T: Statement, R>(&self, signer: u32, work: impl Fn(&SigningKey) -> R) -> Option<R> {
        Some(match self.replicas.as_ref()?.get(signer as usize) {
            Some(key) if !T::BY_CLIENT => work(key),
            _ => work(&self.derive(T::BY_CLIENT, signer)),
        })
    }

    fn derive(&self, client: bool, signer: u32) -> SigningKey {
        SigningKey::from_bytes(&self.hash(client, signer, Digest::default()).0)
    }

    fn padded_hash<T: Statement>(&self, signer: u32, digest: Digest) -> Signature {
        Signature { r: self.hash(T::BY_CLIENT, signer, digest), s: Digest::default() }
    }

    fn hash(&self, client: bool, signer: u32, digest: Digest) -> Digest {
        let mut input = [u8::from(client); 37];
        input[1..5].copy_from_slice(&signer.to_le_bytes());
        input[5..].copy_from_slice(&digest.0);
        Digest(blake3::keyed_hash(&self.secret, &input).into())
    }
}

/// A statement with its author's signature. Cloning shares it.
#[derive(Serialize, Deserialize)]
pub struct Signed<T>(Arc<Sealed<T>>);

#[derive(Serialize, Deserialize)]
struct Sealed<T> {
    body: T,
    signer: u32,
    #[serde(serialize_with = "unless_for_digest")]
    signature: Signature,
    #[serde(skip)]
    digest: OnceLock<Digest>,
    #[serde(skip)]
    genuine: OnceLock<bool>,
}

/// A run has the same digest whichever scheme signs.
fn unless_for_digest<S: Serializer>(
    signature: &Signature,
    serializer: S,
) -> Result<S::Ok, S::Error> {
    if codec::is_for_digest() {
        serializer.serialize_unit()
    } else {
        signature.serialize(serializer)
    }
}

impl<T: Statement> Signed<T> {
    pub fn signer(&self) -> u32 {
        self.0.signer
    }

    pub fn signature(&self) -> Signature {
        self.0.signature
    }

    pub fn digest(&self) -> Digest {
        *self.0.digest.get_or_init(|| self.0.body.digest())
    }

    /// Another statement under this one's signature: a forgery, which no check passes.
    pub fn forge(&self, body: T) -> Self {
        let Sealed { signer, signature, .. } = *self.0;
        Self(Arc::new(Sealed {
            body,
            signer,
            signature,
            digest: OnceLock::new(),
            genuine: OnceLock::new(),
        }))
    }
}

impl<T> Clone for Signed<T> {
    fn clone(&self) -> Self {
        Self(Arc::clone(&self.0))
    }
}

impl<T> Deref for Signed<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.0.body
    }
}

impl<T: fmt::Debug> fmt::Debug for Signed<T> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{:?} by {}", self.0.body, self.0.signer)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[derive(Serialize)]
    struct Word(u8);

    impl Statement for Word {
        const TAG: u8 = 0;
    }

    #[test]
    fn a_signature_holds_for_its_own_statement_and_seed_only() {
        for keys in [|seed| Keys::ed25519(seed, 4), Keys::keyed_hash] {
            let signed = keys(1).sign(2, Word(7));
            assert!(keys(1).check(&signed));
            assert!(!keys(1).check(&signed.forge(Word(8))));
            assert!(!keys(2).check(&signed.forge(Word(7))));
        }
    }
}
