use crate::{ErrorKind, Function};

const PORTS: &str = "input x: f32[4] output y: f32[4] temp t: f32[4]";

fn verify(body: &str) -> crate::Result<()> {
    format!("{PORTS} {body}").parse::<Function>().unwrap().verify()
}

#[test]
fn accepts_what_is_right() {
    for body in [
        "copy x -> y",
        "eval y = x[i0 - 1 if i0 - 1 in 4]",
        "eval y = x[(i0 * i0 + 1) % 4]",
        "input p: i64[4] eval y = x[l0 with p in 4]",
        "shuffle x -> t { [2 step 2] <- [i0] } eval y = t[2 * (i0 / 2)]",
        "shuffle x -> y { [4] <- [i0]; 0 <- 3 }",
        "dim d0 input z: f32[d0] require d0 - 4 >= 0 eval y = z[i0]",
        "local l: f32[3] group [2] { eval l over [min(3, 4 - 3*t0)] = x[3*t0 + i0]
                                     eval y[3*t0 + i0] over [min(3, 4 - 3*t0)] = l }",
        "state s: f32[4] copy s -> y copy x -> s copy y -> s",
        "dim d0 input z: f32[d0, d0, d0, d0, d0, d0, d0, d0] temp v: f32[d0*d0*d0*d0*d0*d0*d0*d0]
         eval v[i0*d0*d0*d0*d0*d0*d0*d0 + i1] over [d0, d0*d0*d0*d0*d0*d0*d0] = 1.0 copy x -> y",
        "temp e: f32[100000, 100000, 100000, 0] eval e = 1.0 copy x -> y",
        "temp a: f32[4] at 0 temp b: f32[4] over a copy x -> a eval b = neg(a) copy b -> y",
    ] {
        assert_eq!(verify(body), Ok(()), "{body}");
    }
}

#[test]
fn names_what_is_wrong() {
    for (body, cause) in [
        ("", "not all of output"),
        ("eval y over [3] = x", "not all of output"),
        ("eval y = x[i0 + 1]", "`i0 + 1` leaves 0..4 at (i0 = 3)"),
        ("eval y = x[i0 - 1 if i0 in 3]", "`i0 - 1` leaves"),
        ("object o = x over [2] eval y = o[i0]", "leaves 0..2"),
        ("object o = x[i0 + 1] copy o -> y", "leaves 0..4"),
        ("object o = x over [2] copy o -> y", "it copies [2] into [4]"),
        ("input p: i64[4] eval y = x[l0 with p in 5]", "`l0` leaves"),
        ("dim d0 input z: f32[d0] eval y = z[i0]", "d0 = "),
        ("dim d0 copy x -> y", "no input gives d0"),
        ("eval y = x[i1]", "not in scope"),
        ("eval y = x[t0]", "not in scope"),
        ("eval y reduce [4] { acc0 = 0.0 yield x[i1] }", "not in scope"),
        ("eval y reduce [4] = x", "without an accumulator"),
        ("eval y reduce [4] { acc0 = 0.0 acc0 <- 1 yield acc0 }", "becomes i64"),
        ("eval y = x[i0, 0]", "rank 1"),
        ("eval y = 1", "holds f32, not i64"),
        ("copy y -> x", "read-only"),
        ("copy t -> y", "b2 is read before"),
        ("shuffle x -> t { [3] <- [i0] } copy t -> y", "b2 is read before"),
        ("copy x -> y copy x -> y", "written twice"),
        ("eval y[i0 / 2] = x", "written again"),
        ("shuffle x -> y { 4 <- 0 }", "out of bounds"),
        ("local l: f32[4] copy x -> l", "outside its Group"),
        ("local l: f32[4] group [1] { eval l = x } group [1] { eval y = l }", "outside its Group"),
        ("local l: f32[4] group [1] { eval y = l }", "b3 is read before"),
        ("const c: f32[2] = [1.0]", "4 bytes are given for 8"),
        ("temp a: f32[2, 2] order [0, 0]", "no order"),
        ("temp a: f32[4] at 4", "not aligned"),
        ("temp a: f32[4] at 0 temp b: f32[4] at 0 copy x -> a copy a -> b copy b -> y", "overlap"),
        ("temp a: f32[4] at 0 temp b: f32[4] over a copy x -> a copy a -> b copy a -> y", "still alive"),
    ] {
        let error = verify(body).expect_err(body);
        assert!(error.kind == ErrorKind::Bug && error.message.contains(cause), "{body}: {error}");
    }
}
