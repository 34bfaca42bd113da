//! Every limit on a policy. Each is set well above what the stock policies need.

use std::time::Duration;

const KIB: usize = 1 << 10;
const MIB: usize = 1 << 20;

/// Not counting `standard`.
pub const MAX_POLICIES: usize = 64;
pub const MAX_NAME_BYTES: usize = 63;
pub const MAX_MANIFEST_BYTES: usize = 128 * KIB;
pub const MAX_MANIFEST_DEPTH: usize = 32;
pub const MAX_MANIFEST_VALUES: usize = 20_000;
pub const MAX_READS: usize = 32;
pub const MIN_QUERY_INTERVAL: Duration = Duration::from_secs(1);

/// A module's size after decompression.
pub const MAX_MODULE_BYTES: usize = 4 * MIB;
/// A module from a registry, in gzip. Its copy shares a ConfigMap with its manifest and a signature.
pub const MAX_PACKED_BYTES: usize = 900 * KIB;
/// An artifact's manifest, or one signature.
pub const MAX_PROOF_BYTES: usize = 32 * KIB;
/// A registry's token, or a list of signatures.
pub const MAX_REPLY_BYTES: usize = 512 * KIB;
pub const MAX_SIGNATURES: usize = 50;
pub const PULL_TIMEOUT: Duration = Duration::from_secs(60);
pub const MAX_COMPILED_BYTES: usize = 32 * MIB;
/// The compiling process gets this, and [`COMPILE_MEMORY_PER_BYTE`] for each byte of the module.
pub const COMPILE_MEMORY_BYTES: usize = 64 * MIB;
pub const COMPILE_MEMORY_PER_BYTE: usize = 16;
pub const COMPILE_CPU: Duration = Duration::from_secs(60);
/// A limit in wall-clock time, in case the compiling process gets no CPU.
pub const COMPILE_TIMEOUT: Duration = Duration::from_secs(300);

pub const MAX_MEMORY_BYTES: usize = 32 * MIB;
pub const MAX_TABLE_ELEMENTS: usize = 50_000;
pub const MAX_GUEST_STACK_BYTES: usize = 512 * KIB;
/// The stack of a thread that loads or asks policies. A guest's frames go on it, and the host's above and below them.
pub const STACK_BYTES: usize = 4 * MAX_GUEST_STACK_BYTES;

/// A unit of fuel is about one instruction.
pub const FUEL_PER_CALL: u64 = 100_000_000;
/// For each node, Plan, slot, and granted pod and budget that there is.
pub const FUEL_PER_FACT: u64 = 20_000;
/// For each item of a read. It is JSON that has to be parsed, and a rule in CEL may then compare it with several others.
pub const FUEL_PER_ITEM: u64 = 200_000;
/// For each Plan, node or slot that the call is about.
pub const FUEL_PER_SUBJECT: u64 = 200_000;
/// The fuel for a whole pass, as a number of calls that are each about every node.
pub const CALLS_OF_FUEL_PER_PASS: u64 = 10;
/// A wall-clock limit, in case some work takes much time and little fuel.
pub const CALL_TIMEOUT: Duration = Duration::from_secs(20);

/// One reply, or the arguments of one call to the host.
pub const MAX_TRANSFER_BYTES: usize = MIB;
/// The reasons, notes and remarks of one call get this, and [`SAID_BYTES_PER_SUBJECT`] for each subject.
pub const SAID_BYTES: usize = 256 * KIB;
pub const SAID_BYTES_PER_SUBJECT: usize = 2 * KIB;
/// The most Plans, nodes or facts that one reason can wait for, each. The rest are left out.
pub const MAX_AWAITED: usize = 64;
pub const MAX_SELECTOR_BYTES: usize = 4 * KIB;
pub const LOG_LINES_PER_MINUTE: u32 = 60;

/// A policy that fails is left alone this long, and twice as long after each further failure.
pub const FIRST_BACK_OFF: Duration = Duration::from_secs(5);
pub const LONGEST_BACK_OFF: Duration = Duration::from_secs(300);

/// Such as `32 MiB`.
pub fn size(bytes: usize) -> String {
    match bytes {
        _ if bytes >= MIB => format!("{} MiB", bytes / MIB),
        _ if bytes >= KIB => format!("{} KiB", bytes / KIB),
        _ => format!("{bytes} bytes"),
    }
}
