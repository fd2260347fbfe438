// Scores VALUE...: runs a model of one float input and one float output, and prints the output.
using System;
using System.Globalization;
using System.Runtime.InteropServices;

static unsafe class Scores {
  // As modelc_tensor in model.h.
  struct Tensor {
    public float* Data;
    public UIntPtr Bytes;
    public long* Dims;
    public int Rank, Type, Memory;
  }

  const int F32 = 1;

  // This finds model.dll, libmodel.so or libmodel.dylib.
  [DllImport("model")] static extern int modelc_create(IntPtr options, out IntPtr session);
  [DllImport("model")] static extern int modelc_run(IntPtr session, uint entry, ref Tensor inputs, ref Tensor outputs);
  [DllImport("model")] static extern IntPtr modelc_error(IntPtr session);
  [DllImport("model")] static extern void modelc_destroy(IntPtr session);

  static int Main(string[] words) {
    float[] values = Array.ConvertAll(words, word => float.Parse(word, CultureInfo.InvariantCulture));
    long[] shape = { 1, values.Length };
    Tensor output = default(Tensor);
    IntPtr session;
    int status = modelc_create(IntPtr.Zero, out session);
    fixed (float* data = values) fixed (long* dims = shape) {
      var input = new Tensor { Data = data, Bytes = (UIntPtr)(4 * values.Length), Dims = dims, Rank = 2, Type = F32 };
      if (status == 0) status = modelc_run(session, 0, ref input, ref output);
    }
    if (status != 0) Console.Error.WriteLine(Marshal.PtrToStringUTF8(modelc_error(session)));
    // The output's memory is the session's, until its next call.
    for (ulong i = 0; status == 0 && i < (ulong)output.Bytes / 4; i++)
      Console.WriteLine(output.Data[i].ToString(CultureInfo.InvariantCulture));
    modelc_destroy(session);
    return status;
  }
}
