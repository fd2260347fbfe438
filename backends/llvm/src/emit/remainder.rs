//! C's `fmod` without a call, for a GPU. LLVM's own for NVPTX is not exact.

use super::code::{Code, Ty, Value};

impl Code {
    pub fn float_remainder(&mut self, a: Value, b: Value) -> Value {
        let pairs: Vec<_> = self.lanes(a).into_iter().zip(self.lanes(b)).collect();
        let rests: Vec<Value> = pairs.into_iter().map(|(a, b)| self.long_division(a, b)).collect();
        self.build(&rests)
    }

    /// Doubles the divisor up to the dividend, then takes it off wherever it fits on the way down. Each step is exact.
    fn long_division(&mut self, a: Value, b: Value) -> Value {
        let (element, ty, n) = (a.ty.element, Ty(a.ty), self.fresh());
        let [dividend, divisor] = [a, b].map(|value| self.call("fabs", element, &[value]));
        let (is_finite, divides) =
            (self.compare("olt", dividend, a.float(f64::INFINITY)), self.compare("ogt", divisor, a.float(0.0)));
        let is_valid = self.binary("and", is_finite, divides);
        let (dividend, divisor) =
            (self.select(is_valid, dividend, a.float(f64::NAN)), self.select(is_valid, divisor, a.float(1.0)));
        self.line(format_args!("br label %start{n}\nstart{n}:\nbr label %up{n}\nup{n}:"));
        let top = self.value(a.ty, format_args!("phi {ty} [{}, %start{n}], [%double{n}, %up{n}]", divisor.name));
        self.line(format_args!(
            "%double{n} = fadd {top}, {}\n%rises{n} = fcmp ole {ty} %double{n}, {}",
            top.name, dividend.name
        ));
        self.line(format_args!("br i1 %rises{n}, label %up{n}, label %down{n}\ndown{n}:"));
        let step = self.value(a.ty, format_args!("phi {ty} [{}, %up{n}], [%half{n}, %down{n}]", top.name));
        let before = self.value(a.ty, format_args!("phi {ty} [{}, %up{n}], [%rest{n}, %down{n}]", dividend.name));
        let (fits, less) = (self.compare("ole", step, before), self.binary("fsub", before, step));
        let rest = self.select(fits, less, before);
        let falls = self.compare("ogt", step, divisor);
        self.line(format_args!("%rest{n} = bitcast {rest} to {ty}\n%half{n} = fmul {step}, {}", a.float(0.5).name));
        self.line(format_args!("br {falls}, label %down{n}, label %done{n}\ndone{n}:"));
        self.call("copysign", element, &[rest, a])
    }
}
