//! The hand-written gradients that nuts-rs is given, as a `LogDensity`.
//!
//! They are loaded from the shared library that `benches/peers/setup.sh` builds, so both samplers
//! run the same machine code.
#![expect(unsafe_code, reason = "calls the C interface in benches/peers/nuts_rs/src/ffi.rs")]

use std::error::Error;
use std::ffi::{CStr, CString, c_char, c_int};
use std::path::PathBuf;

use libloading::Library;
use tercet::prelude::*;

/// The first fields of the library's handle.
#[repr(C)]
struct Handle {
    dim: usize,
    names: *const c_char,
}

// SAFETY: the library never changes or frees a handle, and its models are `Sync`.
unsafe impl Sync for Handle {}

type Load = unsafe extern "C" fn(*const c_char, *const c_char) -> Option<&'static Handle>;
type Gradient = unsafe extern "C" fn(usize, *const f64, *mut f64, &mut f64, &Handle) -> c_int;
type Report = unsafe extern "C" fn(&Handle, *const f64, usize, *mut f64);

#[derive(Clone)]
pub struct HandWritten {
    handle: &'static Handle,
    names: Vec<String>,
    gradient: Gradient,
    report: Report,
}

impl HandWritten {
    pub fn load(name: &str, data_file: &str) -> Result<Self, Box<dyn Error>> {
        let usual = || Some(std::env::home_dir()?.join(".cache/bayes-peers"));
        let cache = std::env::var_os("PEERS_CACHE").map(PathBuf::from).or_else(usual);
        let folder = cache.ok_or("set PEERS_CACHE")?.join("nuts_rs/target/release");
        let (name, data_file) = (CString::new(name)?, CString::new(data_file)?);
        // SAFETY: the types above are those of the library's functions, and it is never unloaded.
        unsafe {
            let library = Library::new(folder.join(libloading::library_filename("nuts_rs_peer")))
                .map_err(|error| format!("{error}; run benches/peers/setup.sh first"))?;
            let library: &Library = Box::leak(Box::new(library));
            let load = library.get::<Load>(b"peer_load")?;
            let handle = load(name.as_ptr(), data_file.as_ptr()).ok_or("no such model or data")?;
            let names =
                CStr::from_ptr(handle.names).to_str()?.split(',').map(String::from).collect();
            Ok(Self {
                handle,
                names,
                gradient: *library.get(b"peer_logp")?,
                report: *library.get(b"peer_report")?,
            })
        }
    }
}

impl LogDensity for HandWritten {
    fn dim(&self) -> usize {
        self.handle.dim
    }

    fn log_density(&mut self, position: &[f64], gradient: &mut [f64]) -> Result<f64, DensityError> {
        let (dim, mut value) = (self.dim(), 0.0);
        // SAFETY: both slices are cut to the length that the library reads and writes.
        unsafe {
            (self.gradient)(
                dim,
                position[..dim].as_ptr(),
                gradient[..dim].as_mut_ptr(),
                &mut value,
                self.handle,
            )
        };
        Ok(value)
    }

    fn names(&self) -> Vec<String> {
        self.names.clone()
    }

    fn constrain(&mut self, position: &[f64], values: &mut [f64]) -> Result<(), DensityError> {
        let (position, values) = (&position[..self.dim()], &mut values[..self.names.len()]);
        // SAFETY: as in `log_density`.
        unsafe { (self.report)(self.handle, position.as_ptr(), 1, values.as_mut_ptr()) };
        Ok(())
    }
}
