package memory

import "github.com/tidwall/gjson"

// HasExperts reports whether the model is a mixture of experts.
func (m *Model) HasExperts() bool { return m.parameters.experts > 0 }

// HasMTP reports whether the checkpoint has a head for multi-token prediction.
func (m *Model) HasMTP() bool { return m.mtp }

// IsQuantized reports whether the checkpoint's weights are stored quantized.
func (m *Model) IsQuantized() bool { return m.stored.dense > 0 }

// HasLatentAttention reports whether the model uses multi-head latent attention, which has kernels of its own.
func (m *Model) HasLatentAttention() bool { return m.latentSize > 0 }

func hasMTP(object gjson.Result) bool {
	// Qwen3-Next has the head, and no key that says so.
	return newConfig(object, "").number("num_nextn_predict_layers", "mtp_num_hidden_layers", "num_mtp_modules") > 0 || object.Get("model_type").Str == "qwen3_next"
}
