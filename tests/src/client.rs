//! Compiles the C programs in `tests/clients` against the system's official headers.

use std::ffi::{OsStr, OsString};
use std::fs;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};
use std::process::Command;

use crate::product::{profile_folder, run_build_tool, tests_folder};

#[must_use]
pub struct Client {
    source: PathBuf,
    arguments: Vec<OsString>,
    is_library: bool,
}

/// `tests/clients/NAME.c`. The name may start with a folder.
pub fn client(name: &str) -> Client {
    let source = clients_folder().join(format!("{name}.c"));
    Client { source, arguments: Vec::new(), is_library: false }
}

fn clients_folder() -> PathBuf {
    tests_folder().join("clients")
}

impl Client {
    /// Links the OpenCL loader.
    pub fn opencl(self) -> Self {
        self.arg("-lOpenCL")
    }

    /// Links the Level Zero loader.
    pub fn level_zero(self) -> Self {
        self.arg("-lze_loader")
    }

    /// Makes a shared library, `libNAME.so`, in place of a program.
    pub fn shared(mut self) -> Self {
        self.is_library = true;
        self.arg("-shared").arg("-fPIC")
    }

    /// A further argument for the compiler: a definition, a flag or a library.
    pub fn arg(mut self, argument: impl AsRef<OsStr>) -> Self {
        self.arguments.push(argument.as_ref().to_owned());
        self
    }

    /// The path of the result, which is kept until the source, a header or an argument changes.
    pub fn build(self) -> PathBuf {
        let stem = self.source.file_stem().unwrap().to_str().unwrap();
        let name = if self.is_library { format!("lib{stem}.so") } else { stem.to_owned() };
        let folder = profile_folder().join("clients").join(format!("{:016x}", self.fingerprint()));
        let path = folder.join(&name);
        fs::create_dir_all(&folder).unwrap();
        if !path.exists() {
            let scratch = tempfile::tempdir_in(&folder).unwrap();
            let built = scratch.path().join(&name);
            let mut compiler = Command::new(std::env::var_os("CC").unwrap_or("cc".into()));
            compiler.args(["-std=gnu11", "-O1", "-g", "-Wall", "-Wextra", "-Werror", "-pthread"]);
            compiler.arg("-I").arg(clients_folder()).arg(&self.source).arg("-o").arg(&built);
            run_build_tool(compiler.args(&self.arguments).args(["-ldl", "-lm"]));
            // Of tests that race, the first wins, and no file is replaced while it runs.
            if let Err(error) = fs::hard_link(&built, &path) {
                assert!(path.exists(), "cannot create {}: {error}", path.display());
            }
        }
        path
    }

    fn fingerprint(&self) -> u64 {
        let mut inputs = vec![self.source.clone()];
        add_headers(&clients_folder(), &mut inputs);
        inputs.sort();
        let mut hasher = DefaultHasher::new();
        (&self.arguments, std::env::var_os("CC")).hash(&mut hasher);
        let named = self.arguments.iter().map(Path::new).filter(|path| path.is_file());
        for input in inputs.iter().map(PathBuf::as_path).chain(named) {
            let bytes = fs::read(input);
            bytes.unwrap_or_else(|error| panic!("{}: {error}", input.display())).hash(&mut hasher);
        }
        hasher.finish()
    }
}

fn add_headers(folder: &Path, headers: &mut Vec<PathBuf>) {
    for entry in fs::read_dir(folder).unwrap() {
        let path = entry.unwrap().path();
        if path.is_dir() {
            add_headers(&path, headers);
        } else if path.extension().is_some_and(|extension| extension == "h") {
            headers.push(path);
        }
    }
}
