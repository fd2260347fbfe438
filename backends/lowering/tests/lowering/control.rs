//! Control flow, ordered Evals and sizes that depend on data. The evaluator's results are checked here too.

use coco::evaluate::{self, Tensor};
use coco::{Function, Type};

use modelc_compiler::Options;

/// Each run has the elements of the only input, and those of the first output unless it must fail.
fn check(text: &str, runs: &[(&[f64], Option<&[f64]>)]) {
    let function: Function = text.parse().unwrap();
    assert_eq!(function.to_string().parse::<Function>().unwrap().to_string(), function.to_string());
    let input = |values: &[f64]| vec![Tensor::from_f64(Type::F32, &[values.len() as i64], values.iter().copied())];
    for (given, expected) in runs {
        let outputs = evaluate::run(&function, &input(given));
        assert_eq!(outputs.as_ref().ok().map(|outputs| outputs[0].to_f64()).as_deref(), *expected, "{outputs:?}");
    }
    let runs: Vec<_> = runs.iter().map(|(given, _)| input(given)).collect();
    for spec in ["native", "cuda:sm_80"].map(harness::spec) {
        harness::compare(&function, spec, &harness::default_pipeline(Default::default()), 2, &runs).unwrap();
    }
}

#[test]
fn a_compaction_sizes_its_output_from_data() {
    check(
        "dim d0 0..99999  dim d1 defined 0..99999
         input x: f32[d0]  output y: f32[d1]  var before: i64[d0 + 1]  temp count: i64[1]  var kept: f32[d1 + 1]
         ordered eval before = before[i0 - 1 if i0 - 1 in d0] + cast.i64(lt(0.0, x[i0 - 1 if i0 - 1 in d0]))
         eval count = before[d0]
         define [d1] = count
         ordered eval kept[l0] over [d0] { with select(lt(0.0, x[i0]), before[i0], index(d1)) in d1 + 1; yield x[i0] }
         eval y = kept[i0]",
        &[
            (&[1.0, -2.0, 3.0], Some(&[1.0, 3.0])),
            (&[-1.0], Some(&[])),
            (&[], Some(&[])),
            (&[7.0; 5000], Some(&[7.0; 5000])),
        ],
    );
}

#[test]
fn rows_are_scattered_in_order_and_a_bad_index_fails() {
    check(
        "input x: f32[3]  output y: f32[2]  var rows: f32[2, 11]
         eval rows = 1.0
         ordered eval rows[l0, i1] over [3, 11] {
           with cast.i64(x[i0]) in 2
           yield rows[l0, i1 with cast.i64(x[i0]) in 2] * 2.0 + cast.f32(index(i0))
         }
         eval y = rows[i0, 10]",
        &[(&[1.0, 0.0, 1.0], Some(&[3.0, 6.0])), (&[1.0, 2.0, 0.0], None), (&[0.0, 0.0, 0.0], Some(&[12.0, 1.0]))],
    );
}

#[test]
fn a_tensor_grows_in_a_loop_with_a_branch() {
    check(
        "dim d0 defined 0..50  dim d1 defined 0..50  dim d2 defined 0..50
         input x: f32[2]  output y: f32[d1]
         const start: i64[1] = [0]  temp trips: i64[1]  temp step: f32[1]  temp longer: f32[d1 + 1]  temp next: i64[1]
         var list: f32[d2]  var item: f32[1]  object seen = list[i0] over [d1]  object grown = list[i0] over [d1 + 1]
         eval trips = cast.i64(x[0])
         define [d0] = trips  define [d1] = start  define [d2] = start
         check d0 - 1 >= 0 \"no trips\"
         loop
           break max(d1 - d0 + 1, 0)
           eval step = x[1] * 10.0
           when d1 % 2
             eval item = neg(step)
           otherwise
             eval item = step + cast.f32(index(d1))
           end
           eval longer = seen[i0 if i0 in d1] + item[i0 - d1 if i0 - d1 in 1]
           eval next = index(d1 + 1)
           define [d2] = next
           copy longer -> grown
           define [d1] = next
         end
         copy seen -> y",
        &[
            (&[3.0, 1.0], Some(&[10.0, -10.0, 12.0])),
            (&[0.0, 1.0], None),
            (&[51.0, 1.0], None),
            (&[1.0, 2.0], Some(&[20.0])),
        ],
    );
}

#[test]
fn a_loop_of_no_trips_reads_nothing() {
    check(
        "dim d0 defined 0..0
         input x: f32[1]  output y: f32[1]  const start: i64[1] = [0]  const empty: f32[0]  temp item: f32[1]
         var sum: f32[1]
         eval sum = x
         define [d0] = start
         loop
           break 1
           eval item = exp(empty[d0])
           eval sum = sum + item
         end
         eval y = sum",
        &[(&[2.0], Some(&[2.0]))],
    );
}

#[test]
fn layers_alike_do_not_lengthen_the_formulas_of_sizes() {
    let formulas = |layers: usize| {
        let layer = |n| format!("ordered eval t{n} = t{n}[i0 - 1 if i0 - 1 in d0] + t{}[i0]\n", n - 1);
        let bags: String = (1..=layers).map(|n| format!("var t{n}: f32[d0]\n")).collect();
        let body: String = (1..=layers).map(layer).collect();
        let text = format!("dim d0 0..99999  input t0: f32[d0]  output y: f32[d0]\n{bags}{body}eval y = t{layers}[i0]");
        let (world, _) = harness::lower(&Options::default(), &text.parse().unwrap(), harness::spec("native")).unwrap();
        world.kernels.iter().find(|kernel| kernel.name == "shapes").unwrap().nodes.iter().count()
    };
    assert_eq!(formulas(100), formulas(10));
}
