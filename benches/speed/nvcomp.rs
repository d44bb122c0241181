//! nvCOMP's batched decoders, loaded from the path in `BYTEFUSION_BENCH_NVCOMP`.

use std::error::Error;
use std::ffi::{c_int, c_void};
use std::time::{Duration, Instant};

use cudarc::driver::{CudaContext, CudaSlice, DevicePtr};
use datafusion::arrow::array::{Array, LargeBinaryArray};
use libloading::Library;

/// The options of any of them. All zeros are its defaults.
#[derive(Clone, Copy)]
#[repr(C)]
struct Options([c_int; 16]);

type Stream = *mut c_void;
type TempSize = unsafe extern "C" fn(usize, usize, Options, *mut usize, usize, Stream) -> c_int;
/// The `u64`s are device addresses.
type Decompress =
    unsafe extern "C" fn(u64, u64, u64, u64, usize, u64, usize, u64, Options, u64, Stream) -> c_int;

pub struct Nvcomp(Library);

impl Nvcomp {
    pub fn load() -> Option<Self> {
        let path = std::env::var_os("BYTEFUSION_BENCH_NVCOMP")?;
        // SAFETY: the user names nvCOMP 6, whose initializers are sound.
        Some(Self(unsafe { Library::new(path) }.expect("BYTEFUSION_BENCH_NVCOMP")))
    }

    /// Decodes blocks of `row_bytes` each, `runs` times, with input and output on the device.
    /// Returns the time of each run, and the decoded values end to end.
    pub fn time(
        &self,
        codec: &str,
        blocks: &LargeBinaryArray,
        row_bytes: usize,
        runs: usize,
    ) -> Result<(Vec<Duration>, Vec<u8>), Box<dyn Error>> {
        // SAFETY: these are the signatures in nvCOMP 6's header of each codec.
        let (temp_size, decompress) = unsafe {
            (
                *self.0.get::<TempSize>(format!("nvcompBatched{codec}DecompressGetTempSize"))?,
                *self.0.get::<Decompress>(format!("nvcompBatched{codec}DecompressAsync"))?,
            )
        };
        let stream = CudaContext::new(0)?.new_stream()?;
        let (rows, options, raw_stream) =
            (blocks.len(), Options([0; 16]), stream.cu_stream().cast());
        let mut temp_bytes = 0;
        // SAFETY: the one pointer is valid.
        let status = unsafe {
            temp_size(rows, row_bytes, options, &mut temp_bytes, rows * row_bytes, raw_stream)
        };
        assert_eq!(status, 0);

        let address = |buffer: &CudaSlice<u8>| buffer.device_ptr(&stream).0;
        let list = |item: &dyn Fn(usize) -> u64| {
            stream
                .clone_htod(&(0..rows).flat_map(|row| item(row).to_ne_bytes()).collect::<Vec<_>>())
        };
        // Some of its decoders need aligned input.
        let (mut aligned, mut starts) = (Vec::new(), Vec::new());
        for block in blocks.iter().flatten() {
            starts.push(aligned.len() as u64);
            aligned.extend(block);
            aligned.resize(aligned.len().next_multiple_of(8), 0);
        }
        let input = stream.clone_htod(&aligned)?;
        let output = stream.alloc_zeros(rows * row_bytes)?;
        let (input_start, output_start) = (address(&input), address(&output));
        let buffers = [
            list(&|row| input_start + starts[row])?,
            list(&|row| blocks.value_length(row) as u64)?,
            list(&|_| row_bytes as u64)?,
            list(&|_| 0)?,
            stream.alloc_zeros(temp_bytes + 1)?,
            list(&|row| output_start + (row * row_bytes) as u64)?,
            list(&|_| 0)?,
        ];
        let [inputs, sizes, rooms, lengths, temp, outputs, statuses] =
            buffers.each_ref().map(address);

        let mut times = Vec::new();
        for _ in 0..runs {
            stream.synchronize()?;
            let start = Instant::now();
            // SAFETY: each list has an item for each row, and describes memory that is alive.
            let status = unsafe {
                decompress(
                    inputs, sizes, rooms, lengths, rows, temp, temp_bytes, outputs, options,
                    statuses, raw_stream,
                )
            };
            stream.synchronize()?;
            times.push(start.elapsed());
            assert_eq!(status, 0);
        }
        Ok((times, stream.clone_dtoh(&output)?))
    }
}
