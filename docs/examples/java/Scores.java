// Scores VALUE...: runs a model of one float input and one float output, and prints the output.
import com.sun.jna.Library;
import com.sun.jna.Memory;
import com.sun.jna.Native;
import com.sun.jna.Pointer;
import com.sun.jna.Structure;
import com.sun.jna.ptr.PointerByReference;

public class Scores {
  // As modelc_tensor in model.h.
  @Structure.FieldOrder({"data", "bytes", "dims", "rank", "dtype", "memory"})
  public static class Tensor extends Structure {
    public Pointer data;
    public long bytes;
    public Pointer dims;
    public int rank, dtype, memory;
  }

  public interface Model extends Library {
    int modelc_create(Pointer options, PointerByReference session);
    int modelc_run(Pointer session, int entry, Tensor inputs, Tensor outputs);
    String modelc_error(Pointer session);
    void modelc_destroy(Pointer session);
  }

  static final int F32 = 1;

  public static void main(String[] words) {
    // This finds model.dll, libmodel.so or libmodel.dylib.
    Model model = Native.load("model", Model.class);
    PointerByReference created = new PointerByReference();
    if (model.modelc_create(null, created) != 0) throw new IllegalStateException(model.modelc_error(null));
    Pointer session = created.getValue();
    try (Memory data = new Memory(4L * words.length); Memory dims = new Memory(16)) {
      for (int i = 0; i < words.length; i++) data.setFloat(4L * i, Float.parseFloat(words[i]));
      dims.write(0, new long[] {1, words.length}, 0, 2);
      Tensor input = new Tensor(), output = new Tensor();
      input.data = data;
      input.bytes = data.size();
      input.dims = dims;
      input.rank = 2;
      input.dtype = F32;
      if (model.modelc_run(session, 0, input, output) != 0) throw new IllegalArgumentException(model.modelc_error(session));
      // The output's memory is the session's, until its next call.
      for (float value : output.data.getFloatArray(0, (int) output.bytes / 4)) System.out.println(value);
    } finally {
      model.modelc_destroy(session);
    }
  }
}
