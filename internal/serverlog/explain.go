package serverlog

import "regexp"

// Explanation is the advice for one known error.
type Explanation struct {
	pattern *regexp.Regexp
	advice  string
}

// Explain gives advice for the lines that match a pattern. In the advice, $1 is the pattern's first group.
func Explain(pattern, advice string) Explanation {
	return Explanation{regexp.MustCompile(pattern), advice}
}

// Explain returns the advice for an error, with the numbers that it gives, or "" if it is not known.
func (p *Parser) Explain(line string) string {
	for _, e := range p.explanations {
		if match := e.pattern.FindStringSubmatchIndex(line); match != nil {
			return string(e.pattern.ExpandString(nil, e.advice, line, match))
		}
	}
	return ""
}

// commonExplanations are for the errors of CUDA, NCCL, PyTorch, Triton, Transformers and the operating system.
var commonExplanations = []Explanation{
	Explain(`PTX was compiled with an unsupported toolchain|driver on your system is too old|driver version is insufficient|unsatisfied condition: cuda|Error 80[34]:`,
		"The NVIDIA driver is too old for the CUDA version of this build. Upgrade the driver, use a build for an older CUDA, or install CUDA's forward compatibility package (cuda-compat)."),
	Explain(`Error 802:`,
		"The GPUs are joined by NVSwitch, and NVIDIA Fabric Manager is not running. Start the version of it that matches the driver."),
	Explain(`fp8e4nv not supported`,
		"These FP8 kernels need compute capability 8.9. Use a checkpoint and a KV cache type in another format, or a newer GPU."),
	Explain(`no kernel image is available`,
		"This build has no kernels for the GPU's architecture. Install one that was made for its compute capability."),
	Explain(`PTXASError|ptxas fatal`,
		"Triton's own ptxas does not support this GPU. Set TRITON_PTXAS_PATH to the one in the CUDA toolkit."),
	Explain(`Failed to find C compiler|Python\.h: No such file|Could not find nvcc|nvcc: not found|CUDA_HOME environment variable is not set`,
		"Kernels are compiled as the server starts, and a tool is missing. Install a C compiler, Python's headers and the CUDA toolkit."),
	Explain(`torch\._(?:inductor|dynamo)|BackendCompilerFailed|InductorError`,
		"torch.compile failed, often because Triton does not match PyTorch. Reinstall both in a clean environment, clear the compile cache, or run without compilation."),
	Explain(`illegal memory access`,
		"A kernel made a bad memory access. Memory that is nearly full can cause it, so first lower the memory fraction. Otherwise turn off CUDA graphs and set CUDA_LAUNCH_BLOCKING=1 to find the kernel, and try another attention backend."),
	Explain(`uncorrectable (?:ECC|NVLink) error|fallen off the bus`,
		"The GPU has a hardware fault, which no flag can fix. Look for Xid in dmesg, and use another GPU."),
	Explain(`invalid device ordinal|No CUDA GPUs are available|no CUDA-capable device|Found no NVIDIA driver|could not select device driver`,
		"The server sees fewer GPUs than it needs. Check nvidia-smi, CUDA_VISIBLE_DEVICES and, for a container, --gpus and the NVIDIA Container Toolkit."),
	Explain(`Cannot re-initialize CUDA in forked subprocess`,
		"CUDA was used before the workers were forked. Start them with Python's spawn method."),
	Explain(`NCCL error.*unhandled system error|ncclSystemError`,
		"NCCL could not set up its links. In a container, give it more of /dev/shm (--shm-size 16g or --ipc=host) and, for RDMA, the IPC_LOCK capability. NCCL_DEBUG=INFO shows the call that failed."),
	Explain(`NCCL error|nccl[A-Z]\w+Error`,
		"The GPUs could not communicate. Run with NCCL_DEBUG=INFO for the reason; NCCL_P2P_DISABLE=1 shows whether the links between them are at fault."),
	Explain(`connectFullMesh failed|client socket has (?:timed out|failed to connect)|Timed out after \d+ seconds waiting for clients`,
		"The processes could not reach each other. Check the address that each one announces, and set NCCL_SOCKET_IFNAME and GLOO_SOCKET_IFNAME to the right interface."),
	Explain(`has model type \W?([\w.-]+)\W? but Transformers does not recognize`,
		"The installed Transformers does not know the model type $1. Upgrade the engine, or Transformers."),
	Explain(`trust_remote_code=True`,
		"The model comes with code of its own. If you trust its publisher, add --trust-remote-code."),
	Explain(`GatedRepoError|gated repo`,
		"The model is gated. Accept its terms on Hugging Face, and set HF_TOKEN to that account's token."),
	Explain(`LocalEntryNotFoundError|connect to .https://huggingface`,
		"The model is not in the cache, and Hugging Face cannot be reached. Download it beforehand, and give its folder."),
	Explain(`SafetensorError|Error while deserializing header`,
		"A weight file is cut short or is only a pointer. Download the model again."),
	Explain(`undefined symbol:`,
		"A compiled extension was built for another version of PyTorch. Reinstall the engine in a clean environment."),
	Explain(`(lib[\w.+-]+): cannot open shared object file`,
		"The library $1 is missing. Install it or add its folder to LD_LIBRARY_PATH; for CUDA's, use a build that matches the installed CUDA."),
	Explain(`version \W((?:GLIBC|GLIBCXX|CXXABI)_[\d.]+)\W not found`,
		"This build needs $1, which this system's libraries lack. Use a build for this system, or a container."),
	Explain(`Illegal instruction`,
		"This build uses instructions that the CPU lacks, such as AVX-512. Install a build for this CPU."),
	Explain(`(?:^|\d+ )Killed(?: |$)|exited with code 137`,
		"The process got SIGKILL, most often from the kernel for lack of host memory. Look for oom-kill in dmesg, and at its container's or job's limit."),
}
