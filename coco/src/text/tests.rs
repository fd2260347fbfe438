use expect_test::expect;

use crate::{ErrorKind, Function, Module};

const EVERYTHING: &str = r#"
    module dl_spec<"dlti.endianness" = "little">
    func "a \"b\"\n\u{7f}" {
      dim d0 "batch" 1..64
      dim d1
      require d0 % 2 == 0 "even"
      output y: f32[d0, 2]
      input x: u8[d0, d1] "pixels" quantised [0.5, 1e-9] [-3, 4] axis 1
      const w: f16[2] = [1.5, -inf]
      const big: i64[40]
      state s: bool[] = [1]
      temp unused: f32[1]
      temp t: f32[d0, 2] order [1, 0] above [u]
      temp u: f16[4] at 64
      local row: f32[2]
      object o9 = w[i0 % 2] over [4] "weights"
      copy o9 -> u @ "Tile a", "Cast b"
      shuffle w -> u { [2 from 1 step 2] <- [1 - i0]; 0 <- 1 }
      group [d0] {
        eval row reduce [d1] schedule vector 0 width 2 rows 0 by 1 dot {
          acc0 = -inf; acc1 = 0
          %v = cast.f32(x[t0, i1 - 1 if i1 - 1 in d1 else 7])
          acc0 <- max(acc0, %v)
          acc1 <- select(lt(acc0, %v), index(i1), acc1)
          yield acc0 - (cast.f32(acc1 - -1) - 1.0) * cast.f32(2.5:f64)
        }
        eval t[t0, i0] over [2] = row[l0 with big[i0] in 2]
      }
      eval y = select(s, t, neg(t))
    }
"#;

#[test]
fn prints_what_it_parses() {
    let text = EVERYTHING.parse::<Module>().unwrap().to_string();
    expect![[r#"
        module dl_spec<"dlti.endianness" = "little">
        func "a \"b\"\n\u{7f}" {
          dim d0 "batch" 1..64
          dim d1
          require mod(d0, 2) == 0 "even"
          input b1: u8[d0, d1] "pixels" quantised [0.5, 1e-9] [-3, 4] axis 1
          output b0: f32[d0, 2] "y"
          const b2: f16[2] = [1.5, -inf]
          const b3: i64[40]
          state b4: bool[] = [1]
          temp b6: f32[d0, 2] order [1, 0] above [b7]
          temp b7: f16[4] at 64
          local b8: f32[2]
          object o9 = b2[mod(i0, 2)] over [4] "weights"
          copy o9 -> b7 @ "Tile a", "Cast b"
          shuffle b2 -> b7 {
            [2 from 1 step 2] <- [-i0 + 1]
            0 <- 1
          }
          group [d0] {
            eval b8[i0] reduce [d1] schedule vector 0 width 2 rows 0 by 1 dot {
              acc0 = -inf
              acc1 = 0
              %0 = cast.f32(b1[t0, i1 - 1 if i1 - 1 in d1 else 7])
              acc0 <- max(acc0, %0)
              acc1 <- select(lt(acc0, %0), index(i1), acc1)
              yield acc0 - (cast.f32(acc1 - -1) - 1.0) * cast.f32(2.5:f64)
            }
            eval b6[t0, i0] over [2] = b8[l0 with b3[i0] in 2]
          }
          eval b0[i0, i1] {
            %0 = b6[i0, i1]
            yield select(b4[], %0, neg(%0))
          }
        }
    "#]]
    .assert_eq(&text);
    assert_eq!(text.parse::<Module>().unwrap().to_string(), text);
}

#[test]
fn twin_objects_print_stably() {
    let text = "input x: f32[2] output y: f32[2] object a = x object b = x eval y = exp(a) + exp(b)";
    let text = text.parse::<Function>().unwrap().to_string();
    assert!(text.contains("yield %0 + %0"), "{text}");
    assert_eq!(text.parse::<Function>().unwrap().to_string(), text);
}

#[test]
fn shared_parts_keep_the_text_short() {
    let lines: String = (0..60).map(|n| format!("%{} = %{n} * %{n}\n", n + 1)).collect();
    let text = format!("input x: f32[] output y: f32[] eval y {{ %0 = x {lines} yield %60 }}");
    assert!(text.parse::<Function>().unwrap().to_string().len() < 2000);
}

#[test]
fn errors_name_the_line_and_the_cause() {
    for (text, message) in [
        ("temp x: f32[2]\neval x = y", "line 2: expected a bag or an object before `y`"),
        ("temp x: f32[2] eval x = x + 1", "line 1: add does not take (f32, i64) at the end"),
        ("temp x: f32[2] temp x: f32[2]", "line 1: expected a new name before `x: f32[2]`"),
        ("const x: u8[1] = [256]", "line 1: 256 is no u8 before `]`"),
    ] {
        let error = text.parse::<Function>().unwrap_err();
        assert_eq!((error.kind, error.message.as_str()), (ErrorKind::Invalid, message));
    }
}

#[test]
fn truncated_text_is_an_error() {
    let (start, end) = (EVERYTHING.find("func").unwrap(), EVERYTHING.rfind('}').unwrap());
    for length in start + 1..end {
        assert!(EVERYTHING[..length].parse::<Module>().is_err(), "{length}");
    }
}
