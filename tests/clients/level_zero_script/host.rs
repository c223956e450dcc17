//! The statements that the host carries out itself.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::Duration;

use ze_sys::*;

use crate::Statement;
use crate::objects::{BUFFER_BYTES, Objects};

/// Only there to end a hang.
const PATIENCE_NS: u64 = 60_000_000_000;

impl Objects {
    pub fn on_host(&self, statement: &Statement) -> Option<ze_result_t> {
        let name = statement.words.get(1).copied().unwrap_or("");
        let (fence, timeout) = (self.find(&format!("{name}.fence")), statement.integer("ns"));
        let timeout = timeout.unwrap_or(PATIENCE_NS);
        match statement.words[0] {
            "host-signal" => return Some(try_ze!(EventHostSignal(self.get(name)))),
            "host-reset" => return Some(try_ze!(EventHostReset(self.get(name)))),
            "host-wait" => return Some(try_ze!(EventHostSynchronize(self.get(name), timeout))),
            "sync" if fence.is_some() => {
                return Some(try_ze!(CommandQueueSynchronize(self.get(name), timeout)));
            }
            "sync" => return Some(try_ze!(CommandListHostSynchronize(self.get(name), timeout))),
            "fence" => {
                ze!(FenceHostSynchronize(fence?, timeout));
                ze!(FenceReset(fence?));
            }
            "poll" => {
                while try_ze!(EventQueryStatus(self.get(name))) == ZE_RESULT_NOT_READY {
                    std::thread::yield_now();
                }
            }
            "show-stamps" => {
                let mut stamps = ze_kernel_timestamp_result_t::default();
                let result = try_ze!(EventQueryKernelTimestamp(self.get(name), &mut stamps));
                println!(
                    "{result:#x}, timed: {}",
                    stamps.global.kernelStart != stamps.global.kernelEnd
                );
            }
            "show-flags" => {
                let flags: u32 = make!(EventPoolGetFlags(self.get(&format!("{name}.pool"))));
                println!("flags: {flags:#x}");
            }
            "show-memory" => {
                let mut hasher = DefaultHasher::new();
                unsafe { &*self.buffers[2].cast::<[u8; BUFFER_BYTES]>() }.hash(&mut hasher);
                println!("memory: {:#x}", hasher.finish());
            }
            "release" => {
                unsafe { AtomicU32::from_ptr(self.buffers[0].cast()) }.store(1, Ordering::SeqCst)
            }
            "sleep" => std::thread::sleep(Duration::from_millis(name.parse().unwrap())),
            verb @ ("pause" | "resume") => {
                let (program, name) =
                    (libloading::os::unix::Library::this(), "xputrace_functions_1");
                // These are the last two of the table that `xputrace.h` calls through.
                if let Ok(table) = unsafe { program.get::<&[extern "C" fn(); 7]>(name) } {
                    table[if verb == "pause" { 5 } else { 6 }]();
                }
            }
            "exit" => std::process::exit(0),
            _ => return None,
        }
        Some(ZE_RESULT_SUCCESS)
    }
}
