//! End-to-end tests: real programs under the real loaders, traced by `libtrace.so`.

mod launches;
