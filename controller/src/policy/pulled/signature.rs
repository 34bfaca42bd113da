//! cosign's public keys, and its two forms of signature.

use base64::prelude::{BASE64_STANDARD, Engine};
use ring::signature::{ECDSA_P256_SHA256_ASN1, UnparsedPublicKey};
use serde::{Deserialize, Serialize};
use serde_json::Value;

/// In DER, every P-256 public key is these bytes and then its point.
const P256_PREFIX: &[u8] =
    b"\x30\x59\x30\x13\x06\x07\x2a\x86\x48\xce\x3d\x02\x01\x06\x08\x2a\x86\x48\xce\x3d\x03\x01\x07\x03\x42\x00";
const POINT_BYTES: usize = 65;
const STATEMENT: &str = "application/vnd.in-toto+json";
/// A statement of any other type is an attestation, such as a scan's result, and approves nothing.
const SIGNS: &str = "https://sigstore.dev/cosign/sign/v1";

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct PublicKey(Vec<u8>);

/// A signed claim about an artifact. Both parts are in base64.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "form", rename_all = "camelCase")]
pub enum Signature {
    /// cosign 2 signs its claim as it is.
    Simple { payload: String, signature: String },
    /// cosign 3 signs an in-toto statement in a DSSE envelope.
    Envelope { payload: String, signature: String },
}

impl PublicKey {
    /// Line breaks do not matter, since YAML folds them easily. No error quotes the text.
    pub fn from_pem(text: &str) -> Result<Self, &'static str> {
        if text.contains("PRIVATE KEY") {
            return Err("it is a private key; give cosign.pub, and replace a private key that has reached a cluster");
        }
        let blocks = Vec::from_iter(text.split("-----BEGIN PUBLIC KEY-----").skip(1));
        if blocks.len() > 1 {
            return Err("it has several keys; give one");
        }
        let body = blocks.first().and_then(|block| block.split_once("-----END PUBLIC KEY-----"));
        let der = body.and_then(|(body, _)| BASE64_STANDARD.decode(String::from_iter(body.split_whitespace())).ok());
        let der = der.ok_or("it is not a public key in PEM form; give the content of cosign.pub")?;
        let point = der.strip_prefix(P256_PREFIX).filter(|point| point.len() == POINT_BYTES);
        Ok(Self(point.ok_or("it is not an ECDSA P-256 key; make one with `cosign generate-key-pair`")?.to_vec()))
    }

    /// Whether the signature is this key's, and is about the manifest with this digest.
    pub fn has_signed(&self, digest: &str, signed: &Signature) -> bool {
        let (Signature::Simple { payload, signature } | Signature::Envelope { payload, signature }) = signed;
        let (Ok(payload), Ok(signature)) = (BASE64_STANDARD.decode(payload), BASE64_STANDARD.decode(signature)) else {
            return false;
        };
        let claim: Value = serde_json::from_slice(&payload).unwrap_or_default();
        let (message, is_about_it) = match signed {
            Signature::Simple { .. } => {
                let critical = &claim["critical"];
                let signs = critical["type"] == "cosign container image signature";
                (payload, signs && critical["image"]["docker-manifest-digest"] == digest)
            }
            Signature::Envelope { .. } => {
                let head = format!("DSSEv1 {} {STATEMENT} {} ", STATEMENT.len(), payload.len());
                let mut subjects = claim["subject"].as_array().into_iter().flatten();
                let hex = digest.trim_start_matches("sha256:");
                let names_it = subjects.any(|subject| subject["digest"]["sha256"] == hex);
                ([head.as_bytes(), &payload].concat(), claim["predicateType"] == SIGNS && names_it)
            }
        };
        is_about_it && UnparsedPublicKey::new(&ECDSA_P256_SHA256_ASN1, &self.0).verify(&message, &signature).is_ok()
    }
}

impl Signature {
    pub fn simple(payload: &[u8], signature: &str) -> Self {
        Self::Simple { payload: BASE64_STANDARD.encode(payload), signature: signature.to_owned() }
    }

    /// A Sigstore bundle has exactly one.
    pub fn of_bundle(json: &[u8]) -> Option<Self> {
        let bundle: Value = serde_json::from_slice(json).ok()?;
        let envelope = &bundle["dsseEnvelope"];
        let (payload, signature) = (envelope["payload"].as_str()?, envelope["signatures"][0]["sig"].as_str()?);
        Some(Self::Envelope { payload: payload.into(), signature: signature.into() })
    }
}
