//! Which servers are trusted: as in Go, so that a site's certificates for SUC carry over.

use std::env;
use std::path::Path;
use std::sync::Arc;

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{WebPkiServerVerifier, verify_server_name};
use rustls::crypto::CryptoProvider;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::{CertificateError, ClientConfig, DigitallySignedStruct, NamedGroup, RootCertStore, SignatureScheme};
use sha2::{Digest, Sha256};

use super::Error;

/// usher's image has its authorities in the first, where no mount of the node's `/etc/ssl` hides them. The second has a SUSE
/// node's own, whose `/etc/ssl` holds only links to what is not mounted.
const OTHER_FOLDERS: [&str; 2] = ["/usr/share/usher", "/etc/pki/trust/anchors"];

/// Trusts the given CA alone, or else the system's.
pub(super) fn tls_config(ca_pem: Option<&[u8]>) -> Result<ClientConfig, Error> {
    let certificates = ca_pem.map_or_else(system_roots, |pem| CertificateDer::pem_slice_iter(pem).flatten().collect());
    let digests = certificates.iter().map(|certificate| Sha256::digest(certificate).into()).collect();
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(certificates);
    let builder = ClientConfig::builder_with_provider(cryptography())
        .with_safe_default_protocol_versions()
        .map_err(|error| Error::new(format!("TLS cannot be set up: {error}")))?;
    let builder = match WebPkiServerVerifier::builder_with_provider(roots.into(), cryptography()).build() {
        Ok(usual) => builder.dangerous().with_custom_certificate_verifier(Arc::new(Verifier { usual, digests })),
        Err(_) if ca_pem.is_some() => return Err(Error::new("the CA holds no certificate; give it in PEM form")),
        // A machine with no roots at all can still ask over plain HTTP.
        Err(_) => builder.with_root_certificates(RootCertStore::empty()),
    };
    Ok(builder.with_no_client_auth())
}

#[allow(deprecated, reason = "ring lacks post-quantum key exchange, but the other provider needs cmake to build")]
pub fn cryptography() -> Arc<CryptoProvider> {
    let mut provider = rustls::crypto::ring::default_provider();
    // Each watch is a connection of its own, and a handshake with P-384 costs ten times as much.
    provider.kx_groups.sort_by_key(|group| group.name() != NamedGroup::X25519);
    Arc::new(provider)
}

fn system_roots() -> Vec<CertificateDer<'static>> {
    let mut roots = rustls_native_certs::load_native_certs().certs;
    // Go trusts SSL_CERT_FILE in addition to the system's folder. The library trusts only the file, so add the folder.
    let folders = env::var_os("SSL_CERT_FILE").map(|_| "/etc/ssl/certs").into_iter().chain(OTHER_FOLDERS);
    // A site that names its own folder has chosen whom to trust.
    for folder in folders.filter(|_| env::var_os("SSL_CERT_DIR").is_none()) {
        roots.extend(rustls_native_certs::load_certs_from_paths(None, Some(Path::new(folder))).certs);
    }
    roots
}

/// The usual checks, but also accepts a trusted CA certificate as the server's own, as `openssl req -x509` makes.
#[derive(Debug)]
struct Verifier {
    usual: Arc<WebPkiServerVerifier>,
    digests: Vec<[u8; 32]>,
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        own: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        match self.usual.verify_server_cert(own, intermediates, name, ocsp, now) {
            // The dates have been checked by the time of this error, and the name has not.
            Err(rustls::Error::InvalidCertificate(CertificateError::Other(cause)))
                if format!("{cause:?}").contains("CaUsedAsEndEntity") =>
            {
                if !self.digests.contains(&Sha256::digest(own).into()) {
                    return Err(CertificateError::UnknownIssuer.into());
                }
                verify_server_name(&ParsedCertificate::try_from(own)?, name).map(|()| ServerCertVerified::assertion())
            }
            verdict => verdict,
        }
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        self.usual.verify_tls12_signature(message, certificate, signature)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        self.usual.verify_tls13_signature(message, certificate, signature)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.usual.supported_verify_schemes()
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;
    use crate::fetch::mock::{CA, self_signed_ca};

    fn accepts(own: &CertificateDer<'_>, trusted: &CertificateDer<'_>, name: &'static str, year: u64) -> bool {
        let digests = vec![Sha256::digest(trusted).into()];
        let mut roots = RootCertStore::empty();
        roots.add(trusted.clone()).unwrap();
        let usual = WebPkiServerVerifier::builder_with_provider(roots.into(), cryptography()).build().unwrap();
        let now = UnixTime::since_unix_epoch(Duration::from_hours((year - 1970) * 8766));
        Verifier { usual, digests }.verify_server_cert(own, &[], &name.try_into().unwrap(), &[], now).is_ok()
    }

    #[test]
    fn a_self_signed_certificate_passes_only_if_it_is_trusted_named_and_in_date() {
        let server = self_signed_ca("channel.invalid");
        let own = server.der();
        assert!(accepts(own, own, "channel.invalid", 2030));
        assert!(!accepts(own, CA.der(), "channel.invalid", 2030));
        assert!(!accepts(own, own, "other.invalid", 2030));
        assert!(!accepts(own, own, "channel.invalid", 2010));
        assert!(!accepts(own, own, "channel.invalid", 2130));
    }
}
