//! The node half of a CSI driver whose volumes are empty folders. Every call succeeds.
//!
//! It writes its own HTTP/2 frames: the kubelet sends a socket's path as the authority, which the `h2` crate refuses.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex};
use std::{fs, io};

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{UnixListener, UnixStream};
use usher_tests::*;

use crate::machines::Machines;

/// The kubelet registers whatever listens in this folder.
const SOCKET: &str = "var/lib/kubelet/plugins_registry/csi";

// The types of frame, and their flags.
const DATA: u8 = 0;
const HEADERS: u8 = 1;
const SETTINGS: u8 = 4;
const PING: u8 = 6;
const ACK: u8 = 1;
const END_STREAM: u8 = 1;
const END_HEADERS: u8 = 4;

type Answers = Arc<Mutex<VecDeque<Vec<u8>>>>;

pub fn serve(cluster: &Cluster, machines: &Machines<'_>, node: &str) {
    let socket = machines.path(node, SOCKET);
    fs::create_dir_all(socket.parent().expect("a folder")).expect("the folder");
    let listener = cluster.block_on(async { UnixListener::bind(socket) }).expect("a socket");
    // The kubelet calls GetInfo and then NodeGetInfo. An empty message answers all that follows.
    let info = strings(&["CSIPlugin", CSI_DRIVER, &format!("/{SOCKET}"), "1.0.0"]);
    let answers: Answers = Arc::new(Mutex::new([info, strings(&[node])].into()));
    cluster.spawn(async move {
        while let Ok((stream, _)) = listener.accept().await {
            tokio::spawn(answer_calls(stream, answers.clone()));
        }
    });
    eventually("the kubelet has registered the driver", || {
        cluster.get("Node", node)["metadata"]["annotations"]["csi.volume.kubernetes.io/nodeid"].is_string()
    });
}

async fn answer_calls(mut stream: UnixStream, answers: Answers) -> io::Result<()> {
    let mut preface = [0; 24];
    stream.read_exact(&mut preface).await?;
    stream.write_all(&frame(SETTINGS, 0, 0, &[])).await?;
    loop {
        let (length_and_type, flags, id) =
            (stream.read_u32().await?, stream.read_u8().await?, stream.read_u32().await?);
        let mut payload = vec![0; (length_and_type >> 8) as usize];
        stream.read_exact(&mut payload).await?;
        let reply = match length_and_type as u8 {
            SETTINGS if flags & ACK == 0 => frame(SETTINGS, ACK, 0, &[]),
            PING if flags & ACK == 0 => frame(PING, ACK, 0, &payload),
            DATA if flags & END_STREAM != 0 => success(id, &answers.lock().unwrap().pop_front().unwrap_or_default()),
            _ => continue,
        };
        stream.write_all(&reply).await?;
    }
}

/// The frames of a gRPC reply.
fn success(id: u32, message: &[u8]) -> Vec<u8> {
    let header = |name, value| [vec![0], with_length(name), with_length(value)].concat();
    [
        frame(
            HEADERS,
            END_HEADERS,
            id,
            &[header(":status", "200"), header("content-type", "application/grpc")].concat(),
        ),
        frame(DATA, 0, id, &[&[0][..], &(message.len() as u32).to_be_bytes(), message].concat()),
        frame(HEADERS, END_HEADERS | END_STREAM, id, &header("grpc-status", "0")),
    ]
    .concat()
}

fn frame(kind: u8, flags: u8, id: u32, payload: &[u8]) -> Vec<u8> {
    [&(payload.len() as u32).to_be_bytes()[1..], &[kind, flags], &id.to_be_bytes(), payload].concat()
}

/// A protobuf message whose fields, from 1 up, are these strings.
fn strings(fields: &[&str]) -> Vec<u8> {
    (1..).zip(fields).flat_map(|(number, text)| [vec![number << 3 | 2], with_length(text)].concat()).collect()
}

/// As both protobuf and HPACK write a string of up to 126 bytes.
fn with_length(text: &str) -> Vec<u8> {
    [&[text.len() as u8], text.as_bytes()].concat()
}
