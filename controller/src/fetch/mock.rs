//! A web server on loopback for the tests, with a certificate from a private CA if asked.

use std::io::{Read, Write};
use std::net::{SocketAddr, TcpListener};
use std::sync::{Arc, Mutex};

use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::{ServerConfig, ServerConnection, StreamOwned};

pub const CA_FILE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/tls/ca.pem");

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
    let certificate = CertificateDer::from_pem_slice(include_bytes!("../../tests/fixtures/tls/loopback.pem")).unwrap();
    let key = PrivateKeyDer::from_pem_slice(include_bytes!("../../tests/fixtures/tls/loopback-key.pem")).unwrap();
    let config = ServerConfig::builder_with_provider(super::trust::cryptography())
        .with_safe_default_protocol_versions()
        .unwrap()
        .with_no_client_auth()
        .with_single_cert(vec![certificate], key);
    ServerConnection::new(Arc::new(config.unwrap())).unwrap()
}
