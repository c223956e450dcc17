//! Times and ids, each with a type of its own so that they cannot be mixed up.

use serde::{Deserialize, Serialize};

macro_rules! units {
    ($($(#[$doc:meta])* $name:ident($inner:ty);)*) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
        #[derive(Serialize, Deserialize)]
        #[serde(transparent)]
        pub struct $name(pub $inner);
    )*};
}

units! {
    /// A reading of the tracer's clock. [`HostClock`](crate::HostClock) turns it into time.
    HostTicks(u64);
    /// Nanoseconds on the traced host's `CLOCK_MONOTONIC_RAW`.
    HostNanos(u64);
    /// A reading of a device's counter, as its driver gave it. It may have wrapped.
    DeviceTicks(u64);
    /// The operating system's id of a thread.
    ThreadId(u32);
    FunctionId(u32);
    DeviceId(u32);
    QueueId(u32);
    LabelId(u32);
    ModuleId(u32);
    RangeNameId(u32);
    StackId(u32);
    BinaryId(u32);
    CounterSetId(u32);
}
