#include "cpu/driver/command.h"

#include <stdlib.h>

void *command_new(const CommandType *type, size_t size)
{
    Command *command = calloc(1, size);
    if (command)
        *command = (Command){.type = type, .references = 1};
    return command;
}

void command_release(Command *command)
{
    if (!command || --command->references)
        return;
    if (command->type->finalise)
        command->type->finalise(command);
    free(command);
}
