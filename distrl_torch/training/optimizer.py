"""Fused Adam whose whole state, including the learning rate, is tensors that are updated in place."""

import torch
from torch import Tensor, nn
from torch.optim.adam import adam


class Adam(nn.Module):
    """Unlike `torch.optim.Adam`, it loads checkpoints in place and does not import the compiler."""

    learning_rate: Tensor

    def __init__(
        self,
        parameters: list[nn.Parameter],
        eps: float,
        max_norm: float | None,
        weight_decay: float = 0.0,
        beta2: float = 0.999,
    ) -> None:
        super().__init__()
        self.eps, self.max_norm, self.weight_decay, self.beta2 = eps, max_norm, weight_decay, beta2
        self.register_buffer("learning_rate", torch.zeros((), device=parameters[0].device))
        self.trained_parameters = [parameter for parameter in parameters if parameter.requires_grad]
        self.states: list[tuple[Tensor, ...]] = []
        for index, parameter in enumerate(parameters):
            state = torch.zeros_like(parameter), torch.zeros_like(parameter), self.learning_rate.clone()
            for name, tensor in zip(("exp_avg", "exp_avg_sq", "step"), state, strict=True):
                self.register_buffer(f"{name}_{index}", tensor)
            self.states.append((parameter, *state))

    def minimize(self, loss: Tensor) -> Tensor:
        """Take one step. Returns the norm of the gradient before clipping."""
        for parameter, *_ in self.states:
            parameter.grad = None
        loss.backward(inputs=self.trained_parameters)  # an actor's loss must skip the critic's weights
        active = [(state[0].grad, *state) for state in self.states if state[0].grad is not None]
        gradients, parameters, exp_avgs, exp_avg_sqs, steps = map(list, zip(*active, strict=True))
        with torch.no_grad():
            norm = nn.utils.get_total_norm(gradients)
            # The fused kernel divides the gradients by `grad_scale`, which clips them without another pass.
            adam(
                parameters,
                gradients,
                exp_avgs,
                exp_avg_sqs,
                [],
                steps,
                lr=self.learning_rate,
                beta1=0.9,
                beta2=self.beta2,
                eps=self.eps,
                weight_decay=self.weight_decay,
                decoupled_weight_decay=self.weight_decay > 0,
                amsgrad=False,
                maximize=False,
                fused=True,
                grad_scale=(norm / self.max_norm).clamp_min(1) if self.max_norm else None,
            )
        return norm

    def flush_denormals(self) -> None:
        """The moments of inactive units decay to denormal numbers and stay there, which slows a CPU."""
        for _, exp_avg, exp_avg_sq, _ in self.states if self.learning_rate.is_cpu else ():
            for moment in (exp_avg, exp_avg_sq):
                moment.copy_(nn.functional.hardshrink(moment, 1e-30))
