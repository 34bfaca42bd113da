//! A web server on loopback for the tests, with a certificate from a private CA if asked.

use std::io::{Read, Write};
use std::net::{SocketAddr, TcpListener};
use std::sync::{Arc, LazyLock, Mutex};

use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair, date_time_ymd};
use rustls::pki_types::PrivatePkcs8KeyDer;
use rustls::{ServerConfig, ServerConnection, StreamOwned};

/// The private CA that signs the server's certificate.
pub static CA: LazyLock<CertifiedIssuer<'static, KeyPair>> = LazyLock::new(|| self_signed_ca("ca.invalid"));

/// A certificate for `name` as `openssl req -x509` makes it, valid from 2020 to 2120.
pub fn self_signed_ca(name: &str) -> CertifiedIssuer<'static, KeyPair> {
    let mut params = CertificateParams::new([name.to_owned()]).unwrap();
    params.distinguished_name.push(DnType::CommonName, name);
    params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    (params.not_before, params.not_after) = (date_time_ymd(2020, 1, 1), date_time_ymd(2120, 1, 1));
    CertifiedIssuer::self_signed(params, KeyPair::generate().unwrap()).unwrap()
}

#[derive(Clone, Copy, PartialEq)]
pub enum Wire {
    Plain,
    Tls,
    /// A proxy that accepts CONNECT, and then plays the server too.
    Tunnel,
}

pub struct Mock {
    pub address: SocketAddr,
    heads: Arc<Mutex<Vec<String>>>,
}

impl Mock {
    /// Gives the replies in turn, one to each connection.
    pub fn start(wire: Wire, replies: Vec<String>) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let mock = Self { address: listener.local_addr().unwrap(), heads: Arc::default() };
        let heads = mock.heads.clone();
        std::thread::spawn(move || {
            for (reply, stream) in replies.iter().zip(listener.incoming()) {
                let mut stream = stream.unwrap();
                if wire == Wire::Tunnel {
                    answer(&mut stream, "HTTP/1.1 200 OK\r\n\r\n", &heads);
                }
                match wire {
                    Wire::Plain => answer(&mut stream, reply, &heads),
                    Wire::Tls | Wire::Tunnel => answer(&mut StreamOwned::new(tls(), stream), reply, &heads),
                }
            }
        });
        mock
    }

    /// The heads of the requests so far, in lower case.
    pub fn requests(&self) -> Vec<String> {
        self.heads.lock().unwrap().clone()
    }
}

pub fn redirect(status: u16, to: &str) -> String {
    format!("HTTP/1.1 {status} X\r\nLocation: {to}\r\nContent-Length: 0\r\nConnection: close\r\n\r\n")
}

pub fn page(status: u16, body: &str) -> String {
    format!("HTTP/1.1 {status} X\r\nContent-Length: {}\r\nConnection: close\r\n\r\n{body}", body.len())
}

fn answer(stream: &mut (impl Read + Write), reply: &str, heads: &Mutex<Vec<String>>) {
    let (mut head, mut byte) = (Vec::new(), [0]);
    while !head.ends_with(b"\r\n\r\n") {
        if stream.read_exact(&mut byte).is_err() {
            return;
        }
        head.extend(byte);
    }
    heads.lock().unwrap().push(String::from_utf8_lossy(&head).to_lowercase());
    // A client may hang up on a long reply.
    let _ = stream.write_all(reply.as_bytes()).and_then(|()| stream.flush());
}

fn tls() -> ServerConnection {
    let key = KeyPair::generate().unwrap();
    let params = CertificateParams::new(["127.0.0.1", "channel.invalid"].map(String::from)).unwrap();
    let certificate = params.signed_by(&key, &CA).unwrap();
    let config = ServerConfig::builder_with_provider(super::trust::cryptography())
        .with_safe_default_protocol_versions()
        .unwrap()
        .with_no_client_auth()
        .with_single_cert(vec![certificate.der().clone()], PrivatePkcs8KeyDer::from(key.serialize_der()).into());
    ServerConnection::new(Arc::new(config.unwrap())).unwrap()
}
