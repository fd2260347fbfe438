//! Measures the most that this machine can multiply and add, and read, in a second.

use std::hint::black_box;
use std::sync::Barrier;
use std::thread;
use std::time::Instant;

use serde::Serialize;

/// From within the smallest cache to past the largest, each four times the last.
const FOOTPRINTS: [usize; 8] = [1 << 14, 1 << 16, 1 << 18, 1 << 20, 1 << 22, 1 << 24, 1 << 26, 1 << 28];
/// Each takes a millisecond or so, which is short enough for one to escape other work on the machine.
const TRIALS: usize = 12;
const TRIPS_IN_A_TRIAL: usize = 200_000;
const BYTES_IN_A_TRIAL: usize = 1 << 25;

/// For some number of threads together.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Peaks {
    /// Of `f32`, in the widest vectors.
    pub multiply_adds_per_second: f64,
    /// Footprints in bytes, rising, each with the bytes that are read from it in a second.
    pub bytes_per_second: Vec<(usize, f64)>,
}

impl Peaks {
    /// Measures memory as far as a footprint of `most_bytes`.
    pub fn measure(threads: usize, most_bytes: f64) -> Peaks {
        let loops = Loops::widest();
        let arithmetic = best_rate(threads, || {
            // SAFETY: `widest` has checked the processor.
            || unsafe { (loops.multiply_add)(TRIPS_IN_A_TRIAL) }
        });
        let reading = |footprint: usize| {
            let rate = best_rate(threads, || {
                let lines = vec![Lines([1.0; 128]); (footprint / threads).div_ceil(size_of::<Lines>())];
                // SAFETY: as above.
                move || (0..BYTES_IN_A_TRIAL.div_ceil(footprint)).map(|_| unsafe { (loops.read)(&lines) }).sum()
            });
            (footprint, rate)
        };
        let needed = FOOTPRINTS.partition_point(|&footprint| (footprint as f64) < most_bytes) + 1;
        let bytes_per_second = FOOTPRINTS.into_iter().take(needed).map(reading).collect();
        Peaks { multiply_adds_per_second: arithmetic, bytes_per_second }
    }

    /// The rate for the largest measured footprint that is no larger than this one, or else for the smallest.
    pub fn bandwidth(&self, footprint: f64) -> f64 {
        let fitting = self.bytes_per_second.partition_point(|&(bytes, _)| bytes as f64 <= footprint);
        self.bytes_per_second[fitting.saturating_sub(1)].1
    }
}

/// Each thread prepares a trial, which says how much it did. They start each trial together.
fn best_rate<F: Fn() -> usize>(threads: usize, prepare: impl Fn() -> F + Sync) -> f64 {
    let barrier = Barrier::new(threads);
    let work = || {
        let trial = prepare();
        let rate = |_| {
            barrier.wait();
            let start = Instant::now();
            trial() as f64 / start.elapsed().as_secs_f64()
        };
        (0..TRIALS).map(rate).collect::<Vec<_>>()
    };
    let rates: Vec<Vec<f64>> = thread::scope(|scope| {
        let workers: Vec<_> = (0..threads).map(|_| scope.spawn(work)).collect();
        workers.into_iter().map(|worker| worker.join().expect("the loops do not panic")).collect()
    });
    // Threads past the cores take turns, and each may finish within its own.
    let cores = thread::available_parallelism().map_or(threads, usize::from);
    let together = |trial: usize| rates.iter().map(|rates| rates[trial]).sum::<f64>();
    (0..TRIALS).map(together).fold(0.0, f64::max) * cores.min(threads) as f64 / threads as f64
}

#[derive(Clone)]
#[repr(C, align(64))]
struct Lines([f32; 128]);

/// Each gives the multiply-adds that it did, or the bytes that it read.
#[derive(Clone, Copy)]
struct Loops {
    multiply_add: unsafe fn(usize) -> usize,
    read: unsafe fn(&[Lines]) -> usize,
}

/// The sums are named one by one so that they stay in registers at any level of optimisation. There are enough to
/// hide the latency of every multiply-add unit.
macro_rules! loops {
    ($features:literal, $vector:ty, $splat:ident, $multiply_add:expr, $($sum:ident)*) => {{
        #[target_feature(enable = $features)]
        fn multiply_add(trips: usize) -> usize {
            let factor = black_box($splat(0.5));
            $(let mut $sum = black_box(factor);)*
            for _ in 0..trips {
                $($sum = $multiply_add($sum, factor);)*
            }
            trips * size_of_val(&black_box([$($sum),*])) / size_of::<f32>()
        }

        #[target_feature(enable = $features)]
        fn read(lines: &[Lines]) -> usize {
            let (mut at, end) = (lines.as_ptr().cast::<[$vector; 8]>(), lines.as_ptr_range().end.cast());
            while at != end {
                // SAFETY: each item of `lines` holds a multiple of eight vectors, aligned.
                let [a, b, c, d, e, f, g, h] = unsafe { &*at };
                // SAFETY: these are references. Unlike a plain read, a volatile one is never left out.
                let read = |vector: &$vector| _ = unsafe { std::ptr::read_volatile(vector) };
                _ = (read(a), read(b), read(c), read(d), read(e), read(f), read(g), read(h));
                at = at.wrapping_add(1);
            }
            size_of_val(lines)
        }

        Loops { multiply_add, read }
    }};
}

impl Loops {
    #[cfg(target_arch = "x86_64")]
    fn widest() -> Loops {
        use std::arch::x86_64::*;
        if is_x86_feature_detected!("avx512f") {
            loops!("avx512f", __m512, _mm512_set1_ps, |x, y| _mm512_fmadd_ps(x, y, y), a b c d e f g h i j k l)
        } else if is_x86_feature_detected!("fma") {
            loops!("fma", __m256, _mm256_set1_ps, |x, y| _mm256_fmadd_ps(x, y, y), a b c d e f g h i j k l)
        } else {
            loops!("sse2", __m128, _mm_set1_ps, |x, y| _mm_add_ps(_mm_mul_ps(x, y), y), a b c d e f g h i j k l)
        }
    }

    #[cfg(target_arch = "aarch64")]
    fn widest() -> Loops {
        use std::arch::aarch64::*;
        loops!("neon", float32x4_t, vdupq_n_f32, |x, y| vfmaq_f32(x, y, y), a b c d e f g h i j k l m n o p q r s t)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_footprint_gets_the_rate_of_the_next_smaller() {
        let peaks = Peaks { multiply_adds_per_second: 1.0, bytes_per_second: vec![(10, 8.0), (40, 4.0), (160, 2.0)] };
        assert_eq!([0.0, 39.0, 40.0, 1e9].map(|footprint| peaks.bandwidth(footprint)), [8.0, 8.0, 4.0, 2.0]);
    }
}
