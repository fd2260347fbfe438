use super::{Session, Tensor, fold, run};
use crate::{BagId, ErrorKind, Function, Type};

fn floats(shape: &[i64], values: &[f64]) -> Tensor {
    Tensor::from_f64(Type::F32, shape, values.iter().copied())
}

fn counting(shape: &[i64]) -> Tensor {
    Tensor::from_f64(Type::F32, shape, (0..shape.iter().product::<i64>()).map(|n| (n % 251) as f64))
}

fn output(text: &str, inputs: &[Tensor]) -> Vec<f64> {
    let function: Function = text.parse().unwrap();
    function.verify().unwrap();
    run(&function, inputs).unwrap()[0].to_f64()
}

#[test]
fn convolution_agrees_with_plain_loops() {
    let text = "dim d0 input x: f32[d0, 23, 3] input w: f32[5, 3, 3, 3] output y: f32[(d0 + 1) / 2, 23, 5]
        eval y reduce [3, 3, 3] {
          acc0 = 1.0
          acc0 <- acc0 + x[2*i0 + i3 - 1, i1 + i4 - 1, i5 if 2*i0 + i3 - 1 in d0 if i1 + i4 - 1 in 23] * w[i2, i3, i4, i5]
          yield acc0 / 2.0
        }";
    let inputs = [counting(&[19, 23, 3]), counting(&[5, 3, 3, 3])];
    let (x, w) = (inputs[0].to_f64(), inputs[1].to_f64());
    let expected = (0..10 * 23 * 5).map(|n: i64| {
        let product = |k: i64| {
            let (row, index) = (n / 115 * 2 + k / 9 - 1, n / 5 % 23 + k / 3 % 3 - 1);
            let inside = (0..19).contains(&row) && (0..23).contains(&index);
            inside.then(|| x[((row * 23 + index) * 3 + k % 3) as usize] * w[(n % 5 * 27 + k) as usize])
        };
        (1.0 + (0..27).filter_map(product).sum::<f64>()) / 2.0
    });
    assert_eq!(output(text, &inputs), expected.collect::<Vec<_>>());
}

#[test]
fn small_functions_give_known_values() {
    for (body, expected) in [
        ("eval y reduce [4] { acc0 = -inf acc1 = 0 %v = x[(i0 + i1) % 4] acc0 <- max(acc0, %v)
            acc1 <- select(lt(acc0, %v), index(i1), acc1) yield cast.f32(acc1) }", [2, 1, 0, 3]),
        ("eval y reduce [i0 + 1] { acc0 = 0.0 acc0 <- acc0 + x[i1] yield acc0 }", [3, 4, 11, 16]),
        ("eval y reduce [0] { acc0 = x acc0 <- 0.0 yield acc0 }", [3, 1, 7, 5]),
        ("eval y = x[i0 - 2 if i0 - 2 in 4 else 9]", [9, 9, 3, 1]),
        ("const p: i8[4] = [3, 0, 0, 2] eval y = x[l0 with cast.i64(p) in 4]", [5, 3, 3, 7]),
        ("object back = x[3 - i0] copy back -> y", [5, 7, 1, 3]),
        ("shuffle x -> y { [2 step 2] <- [i0]; [2 from 1 step 2] <- [i0 + 2] }", [3, 7, 1, 5]),
        ("shuffle x -> y { [3] <- [i0]; 0 <- 2; 3 <- 0 }", [7, 1, 7, 3]),
        ("local sum: f32[] group [2] { eval sum reduce [min(3, 4 - 3*t0)] { acc0 = 0.0 acc0 <- acc0 + x[3*t0 + i0] yield acc0 }
            eval y[3*t0 + i0] over [min(3, 4 - 3*t0)] = sum - x[3*t0 + i0] }", [8, 10, 4, 0]),
    ] {
        let text = format!("input x: f32[4] output y: f32[4] {body}");
        assert_eq!(output(&text, &[floats(&[4], &[3.0, 1.0, 7.0, 5.0])]), expected.map(f64::from), "{body}");
    }
}

#[test]
fn faults_are_errors_of_their_kind() {
    for (body, kind, cause) in [
        ("eval y = x[i0 + 1]", ErrorKind::Bug, "out of bounds"),
        ("eval y = x[i0 - 1 if i0 in 3]", ErrorKind::Bug, "out of bounds"),
        ("object o = x over [2] eval y = o[i0]", ErrorKind::Bug, "out of bounds"),
        ("object o = x[i0 - 1] copy o -> y", ErrorKind::Bug, "out of bounds"),
        ("temp t: f32[4] copy t -> y", ErrorKind::Bug, "read before"),
        ("temp t: f32[4] eval t over [3] = x eval y = t", ErrorKind::Bug, "element 3 of b2 is read before"),
        (
            "local l: f32[2] group [2] { eval l[t0] over [] = 1.0 eval y[2*t0 + i0] over [2] = l[0] }",
            ErrorKind::Bug,
            "read before",
        ),
        ("eval y[i0 / 2] = x", ErrorKind::Bug, "written twice"),
        ("eval y over [3] = x", ErrorKind::Bug, "not all of output"),
        ("eval y = x[l0 with index(i0 + 1) in 4]", ErrorKind::Invalid, "out of range"),
    ] {
        let function: Function = format!("input x: f32[4] output y: f32[4] {body}").parse().unwrap();
        let error = run(&function, &[counting(&[4])]).expect_err(body);
        assert!(error.kind == kind && error.message.contains(cause), "{body}: {error}");
    }
}

#[test]
fn inputs_must_suit_the_ports() {
    let text = r#"dim d0 0..6 require d0 % 2 == 0 "odd" input x: f32[d0, d0] output y: f32[d0] eval y = x[i0, i0]"#;
    assert_eq!(output(text, &[counting(&[2, 2])]), [0.0, 3.0]);
    assert_eq!(output(text, &[counting(&[0, 0])]), [0.0; 0]);
    let function: Function = text.parse().unwrap();
    assert_eq!(run(&function, &[counting(&[3, 3])]).unwrap_err().message, "odd");
    for inputs in
        [vec![], vec![counting(&[2, 4])], vec![counting(&[8, 8])], vec![counting(&[2])], vec![floats(&[2, 2], &[])]]
    {
        assert_eq!(run(&function, &inputs).unwrap_err().kind, ErrorKind::Usage);
    }
}

#[test]
fn a_session_keeps_state() {
    let function = "input x: f32[] output y: f32[] state s: f32[] = [10.0] eval y = s + x copy y -> s".parse().unwrap();
    let mut session = Session::new(&function);
    let sums = [1.0, 2.0].map(|value| session.run(&[floats(&[], &[value])]).unwrap()[0].to_f64()[0]);
    assert_eq!(sums, [11.0, 13.0]);
}

#[test]
fn folds_transposes_of_every_width() {
    for ty in [Type::U8, Type::F16, Type::F32, Type::I64] {
        let text = format!(
            "dim d0 input x: f32[d0] const w: {ty}[40, 50] temp t: {ty}[50, 40] temp u: {ty}[2000]
             object o = w[i1, i0] over [50, 40] copy o -> t shuffle t -> u {{ [2000] <- [i0 % 50, i0 / 50] }}"
        );
        let function: Function = text.parse().unwrap();
        let instrs: Vec<_> = function.body.iter().collect();
        let (weights, width) = (function[BagId(1)].constant().unwrap(), ty.bytes());
        let expected: Vec<u8> =
            (0..2000).flat_map(|n| &weights[(n % 40 * 50 + n / 40) * width..][..width]).copied().collect();
        assert_eq!(fold(&function, &instrs[..1], BagId(2)).unwrap(), expected);
        assert_eq!(fold(&function, &instrs, BagId(3)).unwrap(), weights);
        assert_eq!(fold(&function, &instrs[1..], BagId(3)).unwrap_err().kind, ErrorKind::Bug);
    }
}
