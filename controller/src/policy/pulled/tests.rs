use base64::prelude::{BASE64_STANDARD, Engine};
use rcgen::{KeyPair, PublicKeyData, SigningKey};
use serde_json::{Value, json};

use super::*;
use crate::policy::{Manifest, Source};

const TAG: &str = "oci://registry.example.com/policies/racks:v1";
pub const MODULE: &[u8] = b"\0asm\x01\0\0\0";

pub fn new_key() -> KeyPair {
    KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256).unwrap()
}

pub fn pem(key: &KeyPair) -> String {
    let body = BASE64_STANDARD.encode(key.subject_public_key_info());
    format!("-----BEGIN PUBLIC KEY-----\n{}\n{}\n-----END PUBLIC KEY-----\n", &body[..32], &body[32..])
}

fn read(manifest: &Value) -> Result<RegistryModule, String> {
    let (manifest, fault) = Manifest::of(&Source::stock("racks", manifest.to_string()));
    fault.map_or_else(|| Ok(manifest.module.unwrap()), Err)
}

pub fn artifact(module: &[u8]) -> String {
    let layer = json!({"mediaType": WASM_LAYER, "digest": digest_of(module), "size": module.len()});
    json!({"schemaVersion": 2, "config": layer, "layers": [layer]}).to_string()
}

fn simple(key: &KeyPair, digest: &str, kind: &str) -> Signature {
    let payload = json!({"critical": {"type": kind, "image": {"docker-manifest-digest": digest}}}).to_string();
    Signature::simple(payload.as_bytes(), &BASE64_STANDARD.encode(key.sign(payload.as_bytes()).unwrap()))
}

pub fn enveloped(key: &KeyPair, digest: &str, kind: &str) -> Signature {
    let payload = json!({"predicateType": kind, "subject": [{"digest": {"sha256": &digest[7..]}}]}).to_string();
    let message = format!("DSSEv1 28 application/vnd.in-toto+json {} {payload}", payload.len());
    let signature = BASE64_STANDARD.encode(key.sign(message.as_bytes()).unwrap());
    Signature::Envelope { payload: BASE64_STANDARD.encode(payload), signature }
}

#[test]
fn a_signature_counts_only_if_it_is_by_the_key_about_the_artifact_and_no_attestation() {
    let [key, other] = [(); 2].map(|()| new_key());
    let public = PublicKey::from_pem(&pem(&key)).unwrap();
    let [digest, another] = [b"a", b"b"].map(|bytes| digest_of(bytes));
    type Sign = fn(&KeyPair, &str, &str) -> Signature;
    let forms: [(Sign, &str); 2] =
        [(simple, "cosign container image signature"), (enveloped, "https://sigstore.dev/cosign/sign/v1")];
    for (sign, kind) in forms {
        assert!(public.has_signed(&digest, &sign(&key, &digest, kind)));
        assert!(!public.has_signed(&digest, &sign(&other, &digest, kind)));
        assert!(!public.has_signed(&digest, &sign(&key, &another, kind)));
        assert!(!public.has_signed(&digest, &sign(&key, &digest, "https://slsa.dev/provenance/v1")));
    }
}

#[test]
fn a_stored_copy_verifies_only_whole_and_for_what_it_was_pulled_for() {
    let key = new_key();
    let wanted = read(&json!({"module": TAG, "verify": {"key": pem(&key)}})).unwrap();
    let signature = simple(&key, &digest_of(artifact(MODULE).as_bytes()), "cosign container image signature");
    let (mut data, mut binary_data) = Default::default();
    Pulled::new(&wanted.reference, artifact(MODULE), Some(signature), MODULE)
        .unwrap()
        .write(&mut data, &mut binary_data);
    let copy = Pulled::read(&data, &binary_data).unwrap();
    let pinned = read(&json!({"module": format!("oci://mirror.example.com/racks@{}", copy.digest())})).unwrap();
    assert_eq!([copy.module(&wanted), copy.module(&pinned)], [Ok(MODULE.to_vec()), Ok(MODULE.to_vec())]);

    let swapped = Pulled { packed: pack(b"other"), ..copy.clone() };
    let both_swapped = Pulled { manifest: artifact(b"other"), ..swapped.clone() };
    let moved = Pulled { fault: Some("its tag has moved".into()), ..copy.clone() };
    for (copy, wanted, why) in [
        (&swapped, &wanted, "its module fails its digest"),
        (&swapped, &pinned, "its module fails its digest"),
        (&both_swapped, &wanted, "no signature by the key"),
        (&both_swapped, &pinned, "it fails its digest"),
        (&Pulled { signature: None, ..copy.clone() }, &wanted, "no signature by the key"),
        (&Pulled { reference: TAG.replace("v1", "v2"), ..copy.clone() }, &wanted, "another tag"),
        (&moved, &wanted, "its tag has moved"),
    ] {
        let fault = copy.module(wanted).unwrap_err();
        assert!(fault.contains(why), "{fault}");
    }
    assert!(moved.module(&pinned).is_ok());
}

#[test]
fn an_artifact_that_is_no_module_or_too_large_to_keep_is_refused() {
    let image = artifact(MODULE).replace(WASM_LAYER, "application/vnd.oci.image.layer.v1.tar");
    assert!(module_layer(&image).unwrap_err().contains("usher policy push"));
    assert!(module_layer(&artifact(MODULE).replace("sha256:", "../")).is_err());
    assert!(module_layer(&artifact(MODULE).replace("\"size\":8", "\"size\":5000000")).unwrap_err().contains("4 MiB"));
    let noise = Vec::from_iter((0..32_000_u32).flat_map(|at| Sha256::digest(at.to_be_bytes())));
    assert!(pack_for_copy(&noise).unwrap_err().contains("900 KiB"));
}

#[test]
fn a_key_is_read_however_its_lines_were_saved() {
    let clean = pem(&new_key());
    for text in [clean.replace('\n', " "), clean.replace('\n', "\r\n"), format!("\u{feff}# ours\n{}", clean.trim())] {
        assert_eq!(PublicKey::from_pem(&text), Ok(PublicKey::from_pem(&clean).unwrap()));
    }
}

#[test]
fn a_reference_keeps_its_form() {
    let digest = digest_of(b"");
    for text in [TAG, "oci://localhost/a:1", "oci://[::1]:5000/a/b_c:v1.2", &format!("oci://r:5000/a:v1@{digest}")] {
        assert_eq!(text.parse::<Reference>().unwrap().to_string(), text);
    }
    assert_eq!(" oci://Docker.io/a:1\n".parse::<Reference>().unwrap().to_string(), "oci://docker.io/library/a:1");
}

#[test]
fn a_manifest_that_names_a_module_wrongly_is_refused_with_the_remedy_and_no_secret() {
    let (key, pinned) = (new_key(), format!("{TAG}@{}", digest_of(b"")));
    let with_key = |key: String| json!({"module": TAG, "verify": {"key": key}});
    for (manifest, words) in [
        (json!({"module": TAG}), "a tag can move"),
        (json!({"module": TAG, "verify": {}}), "verify.key is missing"),
        (json!({"module": pinned, "verify": null}), "verify is empty"),
        (json!({"module": pinned, "verify": {"kye": "x"}}), "did you mean key?"),
        (with_key("cosign.pub".into()), "the content of cosign.pub"),
        (with_key(key.serialize_pem()), "it is a private key"),
        (with_key(pem(&key).repeat(2)), "several keys"),
        (with_key(pem(&KeyPair::generate_for(&rcgen::PKCS_ED25519).unwrap())), "P-256"),
        (json!({"module": pinned, "stock": "settle"}), "both stock and module"),
        (json!({"module": pinned, "pullSecret": "../x"}), "pullSecret"),
        (json!({"verify": {"key": pem(&key)}}), "verify is only for a module from a registry"),
        (json!({"stock": "settle", "pullSecret": "login"}), "pullSecret is only for"),
        (json!({"module": "ghcr.io/a/b:v1"}), "does not begin with oci://"),
        (json!({"module": "oci://site/racks:v1"}), "registry's host"),
        (json!({"module": "oci://me:hunter2@ghcr.io/a:v1"}), "pullSecret"),
        (json!({"module": "oci://ghcr.io/a"}), "neither a digest nor a tag"),
        (json!({"module": "oci://ghcr.io/a/../b:v1"}), "repository is malformed"),
        (json!({"module": "oci://ghcr.io/a:v1?x=1"}), "tag is malformed"),
        (json!({"module": "oci://ghcr.io/a@sha256:abc"}), "64 lower-case hex digits"),
    ] {
        let fault = read(&manifest).unwrap_err();
        assert!(fault.contains(words) && !fault.contains("hunter2") && !fault.contains("-----"), "{fault}");
    }
}
