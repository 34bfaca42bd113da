//! A process's CPU time and memory, from Linux's /proc.

use std::fs;
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::sleep;
use std::time::Instant;

use usher_tests::{Controller, millis, of_threads, peak_mebibytes, secs};

/// User and system time. The threads' own counters are finer than the process's, and miss the threads that have ended.
pub fn cpu_seconds(pid: u32) -> f64 {
    let stat = fs::read_to_string(format!("/proc/{pid}/stat")).expect("the controller is running");
    let fields = stat.rsplit(')').next().unwrap_or_default().split_whitespace();
    let ticks: f64 = fields.skip(11).take(2).filter_map(|field| field.parse::<f64>().ok()).sum();
    let nanoseconds = of_threads(pid, "schedstat").filter_map(|line| line.split(' ').next()?.parse::<f64>().ok());
    (nanoseconds.sum::<f64>() / 1e9).max(ticks / rustix::param::clock_ticks_per_second() as f64)
}

pub fn cpu_seconds_of_thread() -> f64 {
    let stat = fs::read_to_string("/proc/thread-self/schedstat").expect("Linux has it");
    stat.split(' ').next().and_then(|field| field.parse::<f64>().ok()).expect("nanoseconds") / 1e9
}

/// A file that has just been written is cached in large blocks, which count as resident in whole once one byte is used.
pub fn drop_from_page_cache(binary: &Path) {
    let file = fs::File::open(binary).expect("the binary exists");
    file.sync_all().expect("it is on disk");
    rustix::fs::fadvise(&file, 0, None, rustix::fs::Advice::DontNeed).expect("Linux takes the advice");
}

/// The largest peak of any child, looked at every 2 ms until `done`.
pub fn peak_of_children(controller: &Controller, done: &AtomicBool) -> Option<f64> {
    let (mut peak, start) = (None, Instant::now());
    while !done.load(Ordering::Relaxed) && start.elapsed() < secs(300) {
        peak = controller.children().into_iter().filter_map(peak_mebibytes).chain(peak).reduce(f64::max);
        sleep(millis(2));
    }
    peak
}

/// Until it has used under 2% of a core for a second, so that a backlog counts toward the phase that made it.
pub fn wait_until_idle(pid: u32) {
    let start = Instant::now();
    loop {
        let before = cpu_seconds(pid);
        sleep(secs(1));
        if cpu_seconds(pid) - before < 0.02 {
            return;
        }
        assert!(start.elapsed() < secs(600), "the controller never comes to rest");
    }
}
