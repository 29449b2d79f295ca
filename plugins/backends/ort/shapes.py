"""Asks ONNX Runtime for the types and shapes that its own operators give."""

import onnx_ir as ir


def infer_outputs(model: ir.Model) -> list[tuple[ir.DataType, ir.Shape | None]] | None:
    from nnconv.plugins.backends.ort.session import CPU_PROVIDER, create_session, session_options

    options = session_options(threads=1, optimize=False)
    try:
        session = create_session(ir.to_proto(model).SerializeToString(), options, [CPU_PROVIDER])
        # It gives an unknown rank as it gives a scalar.
        return [
            (
                ir.DataType[x.type[len("tensor(") : -1].upper()],
                ir.Shape(x.shape) if x.shape else None,
            )
            for x in session.get_outputs()
        ]
    except Exception:  # It may lack the operator too. Its errors share no narrower base.
        return None
